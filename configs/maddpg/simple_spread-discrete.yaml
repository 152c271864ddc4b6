model:
  class_path: MADDPG
  init_args:
    env: mpe2.simple_spread_v4
    updates_per_step: 0.04 # many small updates learn more than the default's few large ones
    batch_size: 256
