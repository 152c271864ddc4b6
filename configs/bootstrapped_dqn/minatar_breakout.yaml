model:
  class_path: BootstrappedDQN
  init_args:
    env: MinAtar/Breakout-v1
    total_steps: 400_000
    num_envs: 32
    num_heads: 5
    hidden_sizes: [64]
    layer_norm: true
    buffer_size: 50_000
    learning_starts: 5_000
    train_freq: 1
    updates_per_step: 0.0625
    batch_size: 128
    lr: 2e-3
    lr_decay: 0.5
    target_update_every: 500
    exploration_fraction: 0.1
    final_epsilon: 0.01 # one random move can lose the only ball
    eval_every: 40_000
    eval_episodes: 30
