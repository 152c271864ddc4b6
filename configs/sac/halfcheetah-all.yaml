extends: sac/halfcheetah
model:
  init_args:
    n_step: 3
    prioritized: true
    ere: true
    munchausen: true
    iqn: {num_quantiles: 8, num_cosines: 32, head_size: 32} # the defaults take far longer
    d2rl: true
