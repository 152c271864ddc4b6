# CEA with Discrete actions, on a grid where the change of state follows from the action alone.
model:
  class_path: BootstrappedDQN
  init_args:
    env: lit_rl/Navigation-v0
    env_kwargs: {grid: true}
    total_steps: 1_200
    learning_starts: 100
    num_heads: 1
    hidden_sizes: [64, 64]
    batch_size: 128
    lr: 2e-3
    gamma: 0.95
    train_freq: 1
    updates_per_step: 4
    target_update_every: 10
    exploration_fraction: 0.2
    eval_every: 100
    eval_episodes: 20
    cea:
      every: 25
      num_samples: 25
      keep_ratio: 1
      model_lr: 3e-3
      model_every: 2
      model_hidden_size: 32
