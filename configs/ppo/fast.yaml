# For any task with one agent: fit --config ppo/fast --model.env ID
model:
  class_path: PPO
  init_args:
    total_steps: 500_000
    num_envs: 16
    normalize_obs: true
    normalize_reward: true
    minibatch_size: 128
    lr: 1e-3
    lr_decay: true
    initial_std: 0.6
    entropy_coef: 0.003
    eval_every: 25_000
    eval_episodes: 10
