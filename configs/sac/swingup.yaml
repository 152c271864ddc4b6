model:
  class_path: SAC
  init_args:
    env: InvertedPendulumSwingupBulletEnv-v0
    total_steps: 30_000
    hidden_sizes: [64, 64]
    actor_lr: 1e-3
    critic_lr: 1e-3
    eval_every: 5_000
    eval_episodes: 3
