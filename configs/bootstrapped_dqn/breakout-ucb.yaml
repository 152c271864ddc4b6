# BDQN, acting on an upper confidence bound.
extends: bootstrapped_dqn/breakout
model:
  init_args:
    action_selection: ucb
