# For any task with Box actions: fit --config sac/fast --model.env ID
model:
  class_path: SAC
  init_args:
    total_steps: 300_000
    categorical: true
    unit_weights: true
    layer_norm: true
    normalize_obs: true
    policy_delay: 2
    noise_correlation: 0.9
    n_step: 3
    hidden_sizes: [128, 128]
    critic_hidden_sizes: [128, 128, 128]
    batch_size: 128 # for the same time, twice as many updates learn more
    gamma: 0.985 # the lander hovers at 0.98, and the cheetah is slow to run at 0.99
    adapt_horizon: true # the swimmer needs 0.999
    tau: 0.05
    actor_lr: 1e-3
    critic_lr: 1e-3
    lr_decay: 0.7
    initial_alpha: 0.01
    entropy_per_action: -0.5 # the lander hovers at -1.5, and the robots learn later at 0
    num_envs: 8
    updates_per_step: 0.5
    learning_starts: 4_000
    eval_every: 20_000
