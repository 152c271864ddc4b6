# CEA as published, on a task where the change of state follows from the action alone.
model:
  class_path: DDPG
  init_args:
    env: lit_rl/Navigation-v0
    total_steps: 1_200
    learning_starts: 100
    updates_per_step: 4
    hidden_sizes: [64, 64]
    actor_lr: 1e-3
    critic_lr: 2e-3
    tau: 0.05
    gamma: 0.95
    noise_std: 0.05
    eval_every: 100
    eval_episodes: 20
    cea:
      every: 25
      num_samples: 25
      num_actions: 4
      action_steps: 1 # the search would otherwise take longer than the updates
      keep_ratio: 1
      model_lr: 3e-3
      model_every: 2
      model_hidden_size: 32
