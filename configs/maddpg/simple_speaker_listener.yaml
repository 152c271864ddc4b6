model:
  class_path: MADDPG
  init_args:
    env: mpe2.simple_speaker_listener_v4
    relational: false # the shared actor would read the goal from the speaker's observation
    total_steps: 150_000
    hidden_sizes: [64, 64]
    updates_per_step: 0.04
    batch_size: 256
