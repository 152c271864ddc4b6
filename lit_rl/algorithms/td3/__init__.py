"""Twin delayed DDPG."""
