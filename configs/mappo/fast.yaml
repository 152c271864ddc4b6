# For any team: fit --config mappo/fast --model.env ID
model:
  class_path: MAPPO
  init_args:
    total_steps: 1_000_000
    num_envs: 32
    batch_size: 512
    minibatch_size: 256
    rollout_length: 16
    max_minibatches: 16
    epochs: 6
    hidden_sizes: [128, 128]
    activation: relu
    normalize_obs: true
    central_critic: false # with it, simple_spread is learned more slowly
    index_scale: 0.1 # else each agent settles for a landmark of its own, however far
    gae_lambda: 0.2 # a longer sum takes in the noise of the others' actions
    clip_range: 0.3
    entropy_coef: 0.05
    entropy_decay: 1 # else a forager needs its random moves to get out of loops
    lr: 1.5e-3
    lr_decay: true
    initial_std: 0.6
    max_grad_norm: 1.0
