model:
  class_path: DDPG
  init_args:
    env: LunarLanderContinuous-v3
    total_steps: 240_000
    buffer_size: 240_000
    learning_starts: 10_000
    num_envs: 8
    updates_per_step: 0.25
    hidden_sizes: [128, 128]
    normalize_obs: true
    gamma: 0.99
    tau: 0.02
    actor_lr: 1e-3
    critic_lr: 1e-3
    lr_decay: 0.7
    noise_std: 0.7 # with little noise it hovers, and never finds that touching down pays
    n_step: 3
    eval_every: 20_000
    eval_episodes: 10
