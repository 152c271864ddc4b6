# Of the six messages only one matters, and edge_cost leaves only that one.
model:
  class_path: MADDPG
  init_args:
    env: lit_rl.envs.examples.whispers
    total_steps: 16_000
    relational: {encoder_size: 16, message_size: 16, critics_see_memory: false, edge_cost: 0.2}
    gamma: 0 # an action changes only its own step's reward
    hidden_sizes: [64]
    critic_hidden_sizes: [64, 64]
    batch_size: 64
    updates_per_step: 0.125
    lr: 3e-3
    lr_decay: 0.9
    noise_scale: 1.5
    final_noise_scale: 0.5
    eval_every: 4_000
    snapshot_every: 0
