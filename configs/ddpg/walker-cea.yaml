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
    cea: # about 13% of the replay is generated; the standard settings make it 2%
      every: 1_000
      num_samples: 256
      model_lr: 1e-3
