# BDQN for one processor core: small frames, small heads, and fewer, larger updates.
model:
  class_path: BootstrappedDQN
  init_args:
    env: PongNoFrameskip-v4
    env_wrappers: # under a third of the arithmetic of 84 pixels
      - class_path: gymnasium.wrappers.ResizeObservation
        init_args: {shape: [52, 52]}
    motion_gain: 8 # at this size a ball is one faint pixel
    total_steps: 1_000_000
    num_envs: 16
    num_heads: 4
    hidden_sizes: [128]
    buffer_size: 200_000
    learning_starts: 10_000
    train_freq: 1
    updates_per_step: 0.125
    batch_size: 64
    lr: 5e-4
    lr_decay: 0.95
    n_step: 5
    prioritized: true
    double_q: true
    target_update_every: 2_000
    exploration_fraction: 0.1
    final_epsilon: 0.01
    eval_every: 50_000
    eval_episodes: 3
    eval_epsilon: 0.001 # a greedy rally can go on for ever
