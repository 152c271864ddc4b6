# OB2I for one processor core, with the changes to ebu that pong-ob2i has.
extends: bootstrapped_dqn/breakout-small
model:
  init_args:
    bonus: true
    ebu: {beta: 0.8, shuffle: 8_192}
    n_step: 1 # ebu takes the place of both
    prioritized: false
