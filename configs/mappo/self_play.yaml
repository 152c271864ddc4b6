# For any game of two sides: fit --config mappo/self_play --model.env ID
model:
  class_path: MAPPO
  init_args:
    total_steps: 1_000_000
    self_play: {latest_share: 0.7}
    num_envs: 64
    batch_size: 2048
    minibatch_size: 256
    rollout_length: 16
    max_minibatches: 16
    epochs: 4
    hidden_sizes: [256, 128]
    activation: relu
    layer_norm: true
    gae_lambda: 0.8
    lr: 2e-3
    lr_decay: true
    entropy_coef: 0.1 # a policy that stops varying its moves forgets the lines that it avoids
    max_grad_norm: 1.0
    eval_every: 100_000
    eval_episodes: 100
