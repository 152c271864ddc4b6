# BDQN with information-directed sampling.
extends: bootstrapped_dqn/breakout
model:
  init_args:
    action_selection: ids
