model:
  class_path: SAC
  init_args:
    env: Pendulum-v1
    total_steps: 10_000
    hidden_sizes: [64, 64]
    actor_lr: 1e-3
    critic_lr: 1e-3
    eval_every: 2_000
    eval_episodes: 10 # the start angle alone moves a return by hundreds
