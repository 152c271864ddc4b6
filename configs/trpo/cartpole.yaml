model:
  class_path: TRPO
  init_args:
    env: CartPole-v1
    total_steps: 50_000
    num_envs: 4
    max_kl: 0.01
    eval_every: 10_000
    eval_episodes: 10
