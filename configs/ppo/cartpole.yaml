model:
  class_path: PPO
  init_args:
    env: CartPole-v1
    total_steps: 50_000
    num_envs: 4
    eval_every: 10_000
    eval_episodes: 10
