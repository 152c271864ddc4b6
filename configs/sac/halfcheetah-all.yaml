extends: sac/halfcheetah
model:
  init_args:
    n_step: 3
    prioritized: true
    ere: true
    munchausen: true
    iqn: true
    d2rl: true
