"""Soft Actor-Critic, and the parts that only it uses."""
