# Plain SAC, with one update for every two steps so that a million steps suit one core.
model:
  class_path: SAC
  init_args:
    env: HalfCheetahBulletEnv-v0
    hidden_sizes: [256, 256] # at 128, some seeds level off below 2,500
    normalize_obs: true
    num_envs: 8
    updates_per_step: 0.5
    lr_decay: 0.5
    eval_every: 50_000
    # RL Baselines3 Zoo tuned the rest for PyBullet's robots.
    gamma: 0.98
    tau: 0.02
    actor_lr: 7.3e-4
    critic_lr: 7.3e-4
    buffer_size: 300_000
    learning_starts: 10_000
