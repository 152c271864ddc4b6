model:
  class_path: SAC
  init_args:
    env: InvertedPendulumSwingupBulletEnv-v0
    total_steps: 17_500
    hidden_sizes: [64, 64]
    batch_size: 128
    actor_lr: 1e-3
    critic_lr: 1e-3
    initial_alpha: 0.3
    n_step: 5 # a step is 17 ms, so one-step targets carry value back slowly
    prioritized: true
    ere: true
    munchausen: true
    d2rl: true
    iqn: {num_quantiles: 8, num_cosines: 32, head_size: 32}
    eval_every: 2_500
    eval_episodes: 1 # its start states hardly differ
