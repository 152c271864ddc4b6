# The control of the study of SAC's extensions: plain SAC, small enough for eighty runs.
model:
  class_path: SAC
  init_args:
    env: HopperBulletEnv-v0
    total_steps: 40_000
    hidden_sizes: [64, 64]
    normalize_obs: true
    batch_size: 128
    gamma: 0.98
    tau: 0.02
    actor_lr: 2e-3
    critic_lr: 2e-3
    lr_decay: 0.7
    initial_alpha: 0.1
    num_envs: 8
    updates_per_step: 0.5
    learning_starts: 2_000
    eval_every: 8_000
    eval_episodes: 3
    compile: true
