model:
  class_path: BootstrappedDQN
  init_args:
    env: CartPole-v1
    total_steps: 50_000
    hidden_sizes: [128, 32]
    learning_starts: 1_000
    batch_size: 64
    lr: 1e-3
    n_step: 5
    gamma: 0.995 # else a slow drift off the track is too far ahead to matter
    lr_decay: true
    double_q: true
    target_update_every: 100
    exploration_fraction: 0.2
    final_epsilon: 0.02
    eval_every: 2_500
    eval_episodes: 20
