model:
  class_path: TRPO
  init_args:
    env: MountainCarContinuous-v0
    num_envs: 4
    batch_size: 4000
    max_kl: 0.01
    cg_damping: 0.1
    # With fresh noise at each step the car never meets the flag, and learns to stand still.
    gsde:
      resample_every: 100 # longer than a swing
    initial_std: 2.0
    normalize_obs: true # else the noise would hardly depend on the tiny velocity
    normalize_reward: true
    eval_every: 20_000
