{seed_everything: 1, name: ddpg-pendulum-seed1, model: {class_path: lit_rl.DDPG, init_args: {
      cea: false, actor_lr: 0.0002, critic_lr: 0.0002, tau: 0.005, noise_std: 0.01,
      critic_hidden_sizes: null, gamma: 0.98, hidden_sizes: [128], batch_size: 128,
      buffer_size: 50000, learning_starts: 5000, updates_per_step: 1.0, train_freq: 1,
      n_step: 1, prioritized: false, her: false, demonstrations: null, normalize_reward: false,
      compile: null, normalize_obs: false, encoder: null, total_steps: 20000, total_episodes: null,
      activation: relu, layer_norm: false, lr_decay: false, num_threads: 1, eval_every: 2000,
      eval_episodes: 10, eval_max_steps: null, monitor: eval/return, log_every: 500,
      log_info_keys: [], checkpoint_every: 50000, snapshot_every: 0, render: null,
      render_fps: null, env: Pendulum-v1, env_kwargs: null, env_wrappers: [], train_wrappers: [],
      eval_env: null, eval_env_kwargs: null, max_episode_steps: null, num_envs: 1,
      num_workers: 0, env_timeout: 300.0, init_from: null, action_masks: false, image_layout: auto,
      optimizer: null, lr_scheduler: null, max_grad_norm: null}}, trainer: {}}
