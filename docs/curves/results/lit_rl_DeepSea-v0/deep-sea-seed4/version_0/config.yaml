{seed_everything: 4, name: deep-sea-seed4, model: {class_path: lit_rl.BootstrappedDQN,
    init_args: {lr: 0.001, num_heads: 10, action_selection: sample, uncertainty_scale: 0.1,
      double_q: false, prior_scale: 3.0, gradient_norm: true, max_grad_norm: 10.0,
      target_update_every: 4, exploration_fraction: 0.0, final_epsilon: 0.0, eval_epsilon: 0.0,
      ebu: false, bonus: false, recurrent: false, total_steps: 30000, hidden_sizes: [
        50], batch_size: 128, learning_starts: 128, train_freq: 1, updates_per_step: 1.0,
      eval_every: 1000, buffer_size: 1000000, n_step: 1, prioritized: false, her: false,
      demonstrations: null, normalize_reward: false, compile: null, normalize_obs: false,
      encoder: null, total_episodes: null, gamma: 0.99, activation: relu, layer_norm: false,
      lr_decay: false, num_threads: 1, eval_episodes: 1, eval_max_steps: null, monitor: eval/return,
      log_every: 500, log_info_keys: [is_success], checkpoint_every: 50000, snapshot_every: 0,
      render: null, render_fps: null, env: lit_rl/DeepSea-v0, env_kwargs: {size: 20},
      env_wrappers: [], train_wrappers: [], eval_env: null, eval_env_kwargs: null,
      max_episode_steps: null, num_envs: 1, num_workers: 0, env_timeout: 300.0, init_from: null,
      action_masks: false, image_layout: auto, optimizer: null, lr_scheduler: null}},
  trainer: {callbacks: {class_path: lightning.pytorch.callbacks.EarlyStopping, init_args: {
        monitor: eval/return, min_delta: 0.0, patience: 1000000, verbose: false, mode: max,
        strict: true, check_finite: true, stopping_threshold: 0.9, log_rank_zero_only: false}}}}
