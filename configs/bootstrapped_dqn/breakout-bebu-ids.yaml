# BEBU-IDS.
model:
  class_path: BootstrappedDQN
  init_args:
    env: BreakoutNoFrameskip-v4
    eval_epsilon: 0.01 # a greedy policy can send the ball round one loop for ever
    ebu: true
    action_selection: ids
