model:
  class_path: DDPG
  init_args:
    env: Pendulum-v1
    total_steps: 2_000
    learning_starts: 200
    updates_per_step: 4
    hidden_sizes: [64, 64]
    actor_lr: 1e-3
    critic_lr: 1e-3
    tau: 0.02
    noise_std: 0.1
    normalize_obs: true
    compile: true
    eval_every: 250
    eval_episodes: 10 # the start angle alone moves a return by hundreds
    cea:
      condition_on_state: true
      reward: learned
      every: 100
      num_samples: 512
      action_steps: 3 # the search would otherwise take longer than the updates
      keep_ratio: 0.8
      share: 0.75
      model_lr: 3e-3
      model_hidden_size: 64
      model_every: 4
