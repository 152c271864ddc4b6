# BEBU: BDQN with episodic backward update.
extends: bootstrapped_dqn/breakout
model:
  init_args:
    ebu: true
