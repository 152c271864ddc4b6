# BEBU-UCB.
extends: bootstrapped_dqn/breakout-bebu
model:
  init_args:
    action_selection: ucb
