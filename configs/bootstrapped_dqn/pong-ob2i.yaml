# OB2I for one processor core, with the changes that keep its targets from overestimating.
extends: bootstrapped_dqn/pong
model:
  init_args:
    bonus: true
    ebu: {beta: 0.8, shuffle: 8_192}
    double_q: true
    n_step: 1 # ebu takes the place of both
    prioritized: false
