{seed_everything: 3, name: ddpg-lunar-seed3, model: {class_path: lit_rl.DDPG, init_args: {
      cea: false, actor_lr: 0.001, critic_lr: 0.001, tau: 0.02, noise_std: 0.7, critic_hidden_sizes: null,
      gamma: 0.99, hidden_sizes: [128, 128], batch_size: 128, buffer_size: 240000,
      learning_starts: 10000, updates_per_step: 0.25, train_freq: 1, n_step: 3, prioritized: false,
      her: false, demonstrations: null, normalize_reward: false, compile: null, normalize_obs: true,
      encoder: null, total_steps: 240000, total_episodes: null, activation: relu,
      layer_norm: false, lr_decay: 0.7, num_threads: 1, eval_every: 20000, eval_episodes: 10,
      eval_max_steps: null, monitor: eval/return, log_every: 500, log_info_keys: [],
      checkpoint_every: 50000, snapshot_every: 0, render: null, render_fps: null,
      env: LunarLanderContinuous-v3, env_kwargs: null, env_wrappers: [], train_wrappers: [],
      eval_env: null, eval_env_kwargs: null, max_episode_steps: null, num_envs: 8,
      num_workers: 0, env_timeout: 300.0, init_from: null, action_masks: false, image_layout: auto,
      optimizer: null, lr_scheduler: null, max_grad_norm: null}}, trainer: {}}
