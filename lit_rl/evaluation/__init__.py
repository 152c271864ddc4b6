"""Scoring a policy on whole episodes, and recording them."""
