# RL Baselines3 Zoo's settings for PyBullet's robots. With PPO's defaults, some seeds only learn to stand.
model:
  class_path: PPO
  init_args:
    env: HalfCheetahBulletEnv-v0
    total_steps: 2_000_000
    num_envs: 16
    num_workers: 2
    batch_size: 8_192
    minibatch_size: 128
    epochs: 20
    lr: 3e-5
    clip_range: 0.4
    gae_lambda: 0.9
    hidden_sizes: [256, 256]
    activation: relu
    gsde: true
    initial_std: 2.17 # the zoo's exp(-2) for each of 256 features
    normalize_obs: true
    normalize_reward: true
    eval_every: 100_000
