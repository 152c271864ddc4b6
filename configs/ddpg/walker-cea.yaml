extends: ddpg/walker
model:
  init_args:
    cea: # about 13% of the replay is generated; the standard settings make it 2%
      every: 1_000
      num_samples: 256
      model_lr: 1e-3
