# BDQN, acting by the heads' vote.
extends: bootstrapped_dqn/breakout
model:
  init_args:
    action_selection: vote
