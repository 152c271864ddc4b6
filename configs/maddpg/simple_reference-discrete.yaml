# Each agent's goal is known only to the other. An action is one of 5 moves with one of 10 words.
model:
  class_path: MADDPG
  init_args:
    env: mpe2.simple_reference_v3
    total_steps: 125_000
    num_envs: 32
    normalize_obs: true
    gamma: 0.9
    n_step: 3
    updates_per_step: 0.0625
    batch_size: 256
    lr: 2e-3
    lr_decay: 0.8
    tau: 0.05
    relational:
      encoder_size: 16
      message_size: 32
      critics_see_memory: false
