"""Proximal Policy Optimization, and the parts that only it uses."""
