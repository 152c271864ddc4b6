extends: maddpg/simple_spread
model:
  init_args:
    env_kwargs: {continuous_actions: false}
