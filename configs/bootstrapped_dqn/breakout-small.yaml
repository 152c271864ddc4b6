# Pong's settings for one processor core, with motion made plain and a rate that falls.
extends: bootstrapped_dqn/pong
model:
  init_args:
    env: BreakoutNoFrameskip-v4
    motion_gain: 8 # at this size the ball is a faint pixel beside the wall
    lr: 5e-4
    lr_decay: 0.95
    eval_episodes: 5
    eval_epsilon: 0.01 # a greedy policy can send the ball round one loop for ever
