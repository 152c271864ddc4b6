# Pong's settings for one processor core.
extends: bootstrapped_dqn/pong
model:
  init_args:
    env: BreakoutNoFrameskip-v4
    eval_episodes: 5
    eval_epsilon: 0.01 # a greedy policy can send the ball round one loop for ever
