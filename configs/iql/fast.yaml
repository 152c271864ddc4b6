# For any log with rewards: fit --config iql/fast --model.dataset FILE
model:
  class_path: IQL
  init_args:
    total_updates: 20_000
    scale_by: advantages
    expectile: 0.8
    hidden_sizes: [128, 128]
    layer_norm: true
    lr: 1e-3
    lr_decay: true
    tau: 0.05
