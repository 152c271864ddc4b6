model:
  class_path: MADDPG
  init_args:
    env: mpe2.simple_spread_v4
    env_kwargs: {continuous_actions: true}
    updates_per_step: 0.04 # many small updates learn more than the default's few large ones
    batch_size: 512
    lr_decay: 0.8
    noise_scale: 1.0
    final_noise_scale: 0.3
    relational:
      encoder_size: 16
      message_size: 32
      critics_see_memory: false # the observations tell all here
