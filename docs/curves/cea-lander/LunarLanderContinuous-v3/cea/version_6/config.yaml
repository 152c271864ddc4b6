{seed_everything: 7, name: cea, model: {class_path: lit_rl.DDPG, init_args: {cea: {
        model_path: null, every: 500, num_samples: 2048, num_actions: 3, keep_ratio: 0.8,
        kernel_variance: 0.2, action_steps: 3, action_lr: 0.08, model_hidden_size: 64,
        model_lr: 0.003, model_batch_size: 128, model_every: 4, condition_on_state: true,
        reward: learned, max_age: null, share: 0.5}, actor_lr: 0.001, critic_lr: 0.001,
      tau: 0.02, noise_std: 0.7, critic_hidden_sizes: null, gamma: 0.99, hidden_sizes: [
        128, 128], batch_size: 128, buffer_size: 50000, learning_starts: 2000, updates_per_step: 2.0,
      train_freq: 1, n_step: 3, prioritized: false, her: false, demonstrations: null,
      normalize_reward: false, compile: true, normalize_obs: true, encoder: null,
      total_steps: 30000, total_episodes: null, activation: relu, layer_norm: false,
      lr_decay: 0.7, num_threads: null, eval_every: 5000, eval_episodes: 10, eval_max_steps: null,
      monitor: eval/return, log_every: 500, log_info_keys: [], checkpoint_every: 50000,
      snapshot_every: 0, render: null, render_fps: null, env: LunarLanderContinuous-v3,
      env_kwargs: null, env_wrappers: [], train_wrappers: [], eval_env: null, eval_env_kwargs: null,
      max_episode_steps: null, num_envs: 8, num_workers: 0, env_timeout: 300.0, init_from: null,
      action_masks: false, image_layout: auto, optimizer: null, lr_scheduler: null,
      max_grad_norm: null}}, trainer: {}}
