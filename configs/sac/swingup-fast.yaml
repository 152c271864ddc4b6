# What make train runs: the parts of sac/fast, set for a short run that ends once it has learned.
model:
  class_path: SAC
  init_args:
    env: InvertedPendulumSwingupBulletEnv-v0
    total_steps: 50_000
    categorical: {atoms: 48} # whole vectors of the processor's
    unit_weights: true
    layer_norm: true
    normalize_obs: true
    policy_delay: 2
    noise_correlation: 0.7
    n_step: 5 # a step is 17 ms, so one-step targets carry value back slowly
    hidden_sizes: [64, 64]
    critic_hidden_sizes: [64, 64, 64]
    batch_size: 128
    tau: 0.02
    actor_lr: 2e-3
    critic_lr: 2e-3
    initial_alpha: 0.01
    target_entropy: 0
    num_envs: 4
    updates_per_step: 0.5
    overlap: true
    eval_every: 3_000
    eval_episodes: 8 # a policy that is not yet reliable can pass one or two
trainer:
  accelerator: cpu # networks this small are faster there
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: eval/return, mode: max, stopping_threshold: 820, patience: 1_000_000}
