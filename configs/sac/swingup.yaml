model:
  class_path: SAC
  init_args:
    env: InvertedPendulumSwingupBulletEnv-v0
    total_steps: 30_000
    hidden_sizes: [64, 64]
    actor_lr: 1e-3
    critic_lr: 1e-3
    n_step: 5 # a step is 17 ms, so one-step targets carry value back slowly
    initial_alpha: 0.3
    eval_every: 2_500
    eval_episodes: 1 # its start states hardly differ
