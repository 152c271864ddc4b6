{seed_everything: 3, name: sac-swingup-seed3, model: {class_path: lit_rl.SAC, init_args: {
      actor_lr: 0.001, critic_lr: 0.001, tau: 0.01, alpha: null, initial_alpha: 0.3,
      target_entropy: null, entropy_per_action: -1.0, critic_hidden_sizes: null, ere: false,
      munchausen: false, iqn: false, d2rl: false, categorical: false, unit_weights: false,
      policy_delay: 1, noise_correlation: 0.0, buffer_size: 1000000, learning_starts: 1000,
      updates_per_step: 1.0, train_freq: 1, n_step: 5, prioritized: false, her: false,
      demonstrations: null, normalize_reward: false, compile: null, normalize_obs: true,
      encoder: null, total_steps: 20000, total_episodes: null, gamma: 0.99, hidden_sizes: [
        128, 128, 128], activation: relu, layer_norm: false, batch_size: 128, lr_decay: false,
      num_threads: 1, eval_every: 2000, eval_episodes: 1, eval_max_steps: null, monitor: eval/return,
      log_every: 500, log_info_keys: [], checkpoint_every: 50000, snapshot_every: 0,
      render: null, render_fps: null, env: InvertedPendulumSwingupBulletEnv-v0, env_kwargs: null,
      env_wrappers: [], train_wrappers: [], eval_env: null, eval_env_kwargs: null,
      max_episode_steps: null, num_envs: 1, num_workers: 0, env_timeout: 300.0, init_from: null,
      action_masks: false, image_layout: auto, optimizer: null, lr_scheduler: null,
      max_grad_norm: null}}, trainer: {}}
