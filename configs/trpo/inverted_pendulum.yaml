model:
  class_path: TRPO
  init_args:
    env: InvertedPendulumBulletEnv-v0
    batch_size: 2000
    max_kl: 0.01
    cg_damping: 0.1
    eval_every: 20_000
