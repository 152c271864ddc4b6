# CEA as published, on a task where the change of state follows from the action alone.
model:
  class_path: DDPG
  init_args:
    env: lit_rl/Navigation-v0
    total_steps: 3_000
    learning_starts: 500
    hidden_sizes: [64, 64]
    actor_lr: 1e-3
    critic_lr: 2e-3
    tau: 0.05
    gamma: 0.95
    noise_std: 0.3
    cea: {every: 100, num_samples: 100, keep_ratio: 0.8, model_lr: 3e-3, model_every: 1, model_hidden_size: 32, action_steps: 5}
    eval_every: 250
    eval_episodes: 10
