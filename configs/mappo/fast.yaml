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
    epochs: 5
    hidden_sizes: [128, 64]
    activation: relu
    layer_norm: true
    normalize_obs: true
    gae_lambda: 0.8
    lr: 2e-3
    lr_decay: true
    initial_std: 0.6
    max_grad_norm: 1.0
