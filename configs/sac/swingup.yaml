model:
  class_path: SAC
  init_args:
    env: InvertedPendulumSwingupBulletEnv-v0
    total_steps: 20_000
    hidden_sizes: [128, 128, 128] # smaller networks often settle for spinning the pendulum round
    batch_size: 128
    actor_lr: 1e-3
    critic_lr: 1e-3
    initial_alpha: 0.3
    tau: 0.01
    n_step: 5 # a step is 17 ms, so one-step targets carry value back slowly
    normalize_obs: true
    eval_every: 2_000
    eval_episodes: 1 # its start states hardly differ
