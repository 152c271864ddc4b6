"""Observations, actions and masks, between an environment's form and the networks'."""
