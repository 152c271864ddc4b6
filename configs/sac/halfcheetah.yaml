model:
  class_path: SAC
  init_args:
    env: HalfCheetahBulletEnv-v0
