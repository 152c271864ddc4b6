{seed_everything: 0, name: pong-bebu-seed0, model: {class_path: lit_rl.BootstrappedDQN,
    init_args: {lr: 0.00025, num_heads: 4, action_selection: sample, uncertainty_scale: 0.1,
      double_q: false, prior_scale: 0.0, gradient_norm: true, max_grad_norm: 10.0,
      target_update_every: 2000, exploration_fraction: 0.1, final_epsilon: 0.01, eval_epsilon: 0.001,
      ebu: true, bonus: false, recurrent: false, total_steps: 1000000, hidden_sizes: [
        128], batch_size: 64, learning_starts: 10000, train_freq: 1, updates_per_step: 0.125,
      eval_every: 50000, buffer_size: 200000, n_step: 1, prioritized: false, her: false,
      demonstrations: null, normalize_reward: false, compile: null, normalize_obs: false,
      encoder: null, total_episodes: null, gamma: 0.99, activation: relu, layer_norm: false,
      lr_decay: false, num_threads: 1, eval_episodes: 3, eval_max_steps: null, monitor: eval/return,
      log_every: 500, log_info_keys: [], checkpoint_every: 50000, snapshot_every: 0,
      render: null, render_fps: null, env: PongNoFrameskip-v4, env_kwargs: null, env_wrappers: [
        {class_path: gymnasium.wrappers.ResizeObservation, init_args: {shape: [52,
              52]}}], train_wrappers: [], eval_env: null, eval_env_kwargs: null, max_episode_steps: null,
      num_envs: 16, num_workers: 0, env_timeout: 300.0, init_from: null, action_masks: false,
      image_layout: auto, optimizer: null, lr_scheduler: null}}, trainer: {max_time: '{''seconds'':
      7200}'}}
