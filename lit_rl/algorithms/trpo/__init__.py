"""Trust Region Policy Optimization, and the parts that only it uses."""
