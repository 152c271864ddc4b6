# OB2I: optimistic bootstrapping and backward induction.
extends: bootstrapped_dqn/breakout-bebu
model:
  init_args:
    bonus: true
