{seed_everything: 2, name: ppo-cartpole-seed2, model: {class_path: lit_rl.PPO, init_args: {
      lr: 0.0003, clip_range: 0.2, entropy_coef: 0.0, value_coef: 0.5, max_grad_norm: 0.5,
      recurrent: false, compile: null, batch_size: 2048, minibatch_size: 64, epochs: 10,
      gae_lambda: 0.95, normalize_reward: false, initial_std: 1.0, gsde: false, critic_hidden_sizes: null,
      hidden_sizes: [64, 64], activation: tanh, eval_every: 10000, log_every: 1, normalize_obs: false,
      encoder: null, total_steps: 50000, total_episodes: null, gamma: 0.99, layer_norm: false,
      lr_decay: false, num_threads: 1, eval_episodes: 10, eval_max_steps: null, monitor: eval/return,
      log_info_keys: [], checkpoint_every: 50000, snapshot_every: 0, render: null,
      render_fps: null, env: CartPole-v1, env_kwargs: null, env_wrappers: [], train_wrappers: [],
      eval_env: null, eval_env_kwargs: null, max_episode_steps: null, num_envs: 4,
      num_workers: 0, env_timeout: 300.0, init_from: null, action_masks: false, image_layout: auto,
      optimizer: null, lr_scheduler: null}}, trainer: {}}
