model:
  class_path: BootstrappedDQN
  init_args:
    env: MinAtar/Breakout-v1
    total_steps: 300_000
    hidden_sizes: [64]
    buffer_size: 100_000
    learning_starts: 5_000
    lr: 5e-4
    target_update_every: 1_000
    eval_every: 20_000
    eval_episodes: 30
