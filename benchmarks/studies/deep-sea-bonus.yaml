# Deep Sea with no prior, so that any drive to explore comes from the heads and the bonus.
extends: bootstrapped_dqn/deep_sea
model:
  init_args:
    prior_scale: 0
    num_envs: 8
    updates_per_step: 0.25
    target_update_every: 8
    eval_every: 250
trainer:
  callbacks:
    - class_path: EarlyStopping
      init_args: {monitor: eval/return, mode: max, stopping_threshold: 0.9, patience: 1_000_000}
