model:
  class_path: DDPG
  init_args:
    env: Pendulum-v1
    total_steps: 20_000
    eval_every: 2_000
    eval_episodes: 10 # the start angle alone moves a return by hundreds
