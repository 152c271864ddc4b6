model:
  class_path: SAC
  init_args:
    env: HopperBulletEnv-v0
