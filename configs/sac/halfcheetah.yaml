# The networks are the default ones. The rest is what RL Baselines3 Zoo tuned for PyBullet's robots.
model:
  class_path: SAC
  init_args:
    env: HalfCheetahBulletEnv-v0
    gamma: 0.98
    tau: 0.02
    actor_lr: 7.3e-4
    critic_lr: 7.3e-4
    buffer_size: 300_000
    learning_starts: 10_000
