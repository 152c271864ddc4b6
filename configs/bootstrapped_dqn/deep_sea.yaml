model:
  class_path: BootstrappedDQN
  init_args:
    env: lit_rl/DeepSea-v0
    env_kwargs: {size: 20}
    total_steps: 30_000 # 1,500 episodes
    hidden_sizes: [50]
    prior_scale: 3
    exploration_fraction: 0 # no random actions: the heads' priors do all the exploring
    final_epsilon: 0
    learning_starts: 128
    batch_size: 128
    train_freq: 1
    updates_per_step: 1
    lr: 1e-3
    target_update_every: 4
    eval_every: 1_000
    eval_episodes: 1 # the task is deterministic
    log_info_keys: [is_success]
