# BDQN with randomised priors.
extends: bootstrapped_dqn/breakout
model:
  init_args:
    prior_scale: 3
