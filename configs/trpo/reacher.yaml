model:
  class_path: TRPO
  init_args:
    env: ReacherBulletEnv-v0
    total_steps: 300_000
    num_envs: 5
    num_workers: 5
    batch_size: 2000
    max_kl: 0.01
    cg_damping: 0.1
    initial_std: 0.5
    normalize_obs: true
    normalize_reward: true
    eval_episodes: 30 # the target's place alone moves a return by ten
