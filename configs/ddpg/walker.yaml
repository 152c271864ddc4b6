model:
  class_path: DDPG
  init_args:
    env: BipedalWalker-v3
    total_steps: 300_000
    buffer_size: 200_000
    hidden_sizes: [256, 256]
    critic_lr: 1e-3
    noise_std: 0.1
    n_step: 3
