# Each agent's goal is known only to the other.
model:
  class_path: MADDPG
  init_args:
    env: mpe2.simple_reference_v3
    total_steps: 150_000
    updates_per_step: 0.04
    batch_size: 512
    lr_decay: 0.8
    n_step: 3
    relational:
      encoder_size: 16
      message_size: 32
      critics_see_memory: false
