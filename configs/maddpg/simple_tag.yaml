model:
  class_path: MADDPG
  init_args:
    env: mpe2.simple_tag_v4
    relational: false # opponents should share neither weights nor observations
    monitor: eval/return/adversary_0 # the mean over both sides says nothing
    updates_per_step: 0.04
    batch_size: 256
