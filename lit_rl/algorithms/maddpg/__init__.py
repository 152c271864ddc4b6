"""Multi-agent DDPG, and the parts that only it uses."""
