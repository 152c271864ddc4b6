# For any log: fit --config bc/fast --model.dataset FILE
model:
  class_path: BC
  init_args:
    total_updates: 20_000
    hidden_sizes: [128, 128]
    layer_norm: true
    lr: 1e-3
    lr_decay: true
    eval_every: 1_000
