# For any team: fit --config mappo/fast --model.env ID
model:
  class_path: MAPPO
  init_args:
    total_steps: 1_000_000
    num_envs: 32
    batch_size: 1024
    minibatch_size: 512
    rollout_length: 16
    max_minibatches: 16
    epochs: 8
    hidden_sizes: [128, 128]
    activation: relu
    normalize_obs: true
    central_critic: false # with it, simple_spread is learned about half as quickly
    gae_lambda: 0.5
    clip_range: 0.3
    entropy_coef: 0.02
    lr: 2e-3
    lr_decay: true
    initial_std: 0.6
    max_grad_norm: 1.0
