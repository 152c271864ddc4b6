"""Small environments that ship with lit_rl."""
