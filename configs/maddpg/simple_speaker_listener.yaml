model:
  class_path: MADDPG
  init_args:
    env: mpe2.simple_speaker_listener_v4
    relational: false # the shared actor would read the goal from the speaker's observation
    total_steps: 100_000
    num_envs: 32
    normalize_obs: true
    gamma: 0.9
    n_step: 3
    buffer_size: 25_000 # old messages meant something else
    lr: 3e-3
    lr_decay: 0.8
    tau: 0.05
    hidden_sizes: [64, 64]
    updates_per_step: 0.0625
    batch_size: 256
