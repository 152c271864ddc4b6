# The control of the study of CEA on highway-env (pip install highway-env). It follows Aegis1863/CEA,
# except as docs/results-methods.md says.
model:
  class_path: BootstrappedDQN
  init_args:
    env: highway_env:highway-fast-v0
    env_kwargs:
      config: {lanes_count: 4, vehicles_density: 2, duration: 100}
    total_steps: 20_000
    buffer_size: 20_000
    learning_starts: 128
    num_heads: 1
    hidden_sizes: [128, 128]
    batch_size: 128
    lr: 1e-3
    train_freq: 1
    updates_per_step: 1
    target_update_every: 100
    huber_delta: 100 # like the original's categorical loss, this counts a crash in full
    double_q: true
    n_step: 3
    prioritized: {alpha: 0.2, beta: 0.6}
    exploration_fraction: 0.1
    final_epsilon: 0.01
    eval_every: 5_000
    eval_episodes: 20
