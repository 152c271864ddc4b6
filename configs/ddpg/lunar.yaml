model:
  class_path: DDPG
  init_args:
    env: LunarLanderContinuous-v3
    total_steps: 100_000
    buffer_size: 100_000
    hidden_sizes: [128, 128]
    gamma: 0.99 # at 0.98 the landing is too far off to matter, and it hovers
    actor_lr: 5e-4
    critic_lr: 1e-3
    noise_std: 0.1
    n_step: 3
    eval_every: 5_000
