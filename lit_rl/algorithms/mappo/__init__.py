"""PPO for teams and games, and the parts that only it uses."""
