model:
  class_path: DDPG
  init_args:
    env: LunarLanderContinuous-v3
    total_steps: 30_000
    learning_starts: 2_000
    num_envs: 8
    updates_per_step: 2
    hidden_sizes: [128, 128]
    normalize_obs: true
    gamma: 0.99
    tau: 0.02
    actor_lr: 1e-3
    critic_lr: 1e-3
    lr_decay: 0.7
    noise_std: 0.7
    n_step: 3
    compile: true
    eval_every: 5_000
    eval_episodes: 10
    cea:
      condition_on_state: true
      reward: learned
      every: 500
      num_samples: 2_048
      action_steps: 3 # the search would otherwise take longer than the updates
      keep_ratio: 0.8
      share: 0.5
      model_lr: 3e-3
      model_hidden_size: 64
      model_every: 4
