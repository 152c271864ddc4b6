# The same task with continuous moves and messages.
extends: maddpg/simple_reference-discrete
model:
  init_args:
    env_kwargs: {continuous_actions: true}
    noise_scale: 2.5
    final_noise_scale: 1.0
    noise_theta: 0.3
