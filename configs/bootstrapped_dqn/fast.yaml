# For any task with Discrete actions: fit --config bootstrapped_dqn/fast --model.env ID
model:
  class_path: BootstrappedDQN
  init_args:
    total_steps: 200_000
    num_heads: 4
    hidden_sizes: [128, 64]
    prior_scale: 1 # heads that disagree from the start explore further than random actions do
    layer_norm: true
    normalize_obs: true
    normalize_reward: true
    huber_delta: 100 # at 1, a gamble that seldom loses looks good, however much it then loses
    n_step: 3
    double_q: true
    lr: 1e-3
    lr_decay: 0.9
    batch_size: 128
    num_envs: 8
    train_freq: 1
    updates_per_step: 0.25
    learning_starts: 2_000
    target_update_every: 200
    exploration_fraction: 0.2
    final_epsilon: 0.03
    eval_every: 10_000
    eval_episodes: 10
