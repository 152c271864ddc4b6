model:
  class_path: DDPG
  init_args:
    env: Pendulum-v1
    total_steps: 20_000
    eval_every: 2_000
    eval_episodes: 10 # the start angle alone moves a return by hundreds
    cea: # about 13% of the replay is generated; the standard settings make it 2%
      every: 1_000
      num_samples: 256
      model_lr: 1e-3
