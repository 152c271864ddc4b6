"""Bootstrapped DQN, episodic backward update and OB2I."""
