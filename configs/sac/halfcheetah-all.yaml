model:
  class_path: SAC
  init_args:
    env: HalfCheetahBulletEnv-v0
    n_step: 3
    prioritized: true
    ere: true
    munchausen: true
    iqn: true
    d2rl: true
