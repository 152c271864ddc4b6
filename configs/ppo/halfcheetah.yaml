model:
  class_path: PPO
  init_args:
    env: HalfCheetahBulletEnv-v0
    total_steps: 2_000_000
    num_envs: 4
    num_workers: 2
    minibatch_size: 128
    lr_decay: true
    initial_std: 0.4 # at 1, a third of all actions would be clipped
    normalize_obs: true
    normalize_reward: true
    eval_every: 100_000
