# With the paper's separate actors.
extends: maddpg/simple_spread
model:
  init_args:
    relational: false
