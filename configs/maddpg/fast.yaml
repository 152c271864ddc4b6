# For any team: fit --config maddpg/fast --model.env MODULE. They are simple_spread-classic's settings.
model:
  class_path: MADDPG
  init_args:
    total_steps: 500_000
    num_envs: 32
    normalize_obs: true
    gamma: 0.9
    n_step: 5
    buffer_size: 150_000
    critic_hidden_sizes: [256, 128]
    updates_per_step: 0.0625 # many small updates learn more than the default's few large ones
    batch_size: 256
    lr: 2e-3
    lr_decay: 0.8
    tau: 0.05
    noise_scale: 2.5
    final_noise_scale: 1.0
    noise_theta: 0.3
    relational: false # so that each agent acts on its own observation
