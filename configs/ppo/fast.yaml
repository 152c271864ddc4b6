# For any task with one agent: fit --config ppo/fast --model.env ID
model:
  class_path: PPO
  init_args:
    total_steps: 500_000
    num_envs: 16
    normalize_obs: true
    normalize_reward: true
    minibatch_size: 128
    rollout_length: 16 # these two fit the batches to thousands of environments
    max_minibatches: 32
    lr: 1e-3
    lr_decay: true
    initial_std: 0.6
    entropy_coef: 0.003
