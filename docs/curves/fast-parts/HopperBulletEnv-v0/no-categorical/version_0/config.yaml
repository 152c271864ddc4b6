{seed_everything: 0, name: no-categorical, model: {class_path: lit_rl.SAC, init_args: {
      actor_lr: 0.001, critic_lr: 0.001, tau: 0.05, alpha: null, initial_alpha: 0.01,
      target_entropy: null, entropy_per_action: -0.5, critic_hidden_sizes: [128, 128,
        128], ere: false, munchausen: false, iqn: false, d2rl: false, categorical: false,
      unit_weights: true, policy_delay: 2, noise_correlation: 0.9, buffer_size: 1000000,
      learning_starts: 4000, updates_per_step: 0.5, train_freq: 1, n_step: 3, prioritized: false,
      her: false, demonstrations: null, normalize_reward: true, compile: true, normalize_obs: true,
      encoder: null, total_steps: 40000, total_episodes: null, gamma: 0.985, hidden_sizes: [
        128, 128], activation: relu, layer_norm: true, batch_size: 128, lr_decay: 0.7,
      num_threads: null, eval_every: 5000, eval_episodes: 3, eval_max_steps: null,
      monitor: eval/return, log_every: 500, log_info_keys: [], checkpoint_every: 50000,
      snapshot_every: 0, render: null, render_fps: null, env: HopperBulletEnv-v0,
      env_kwargs: null, env_wrappers: [], train_wrappers: [], eval_env: null, eval_env_kwargs: null,
      max_episode_steps: null, num_envs: 8, num_workers: 0, env_timeout: 300.0, init_from: null,
      action_masks: false, image_layout: auto, optimizer: null, lr_scheduler: null,
      max_grad_norm: null}}, trainer: {}}
