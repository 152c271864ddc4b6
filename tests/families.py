"""A tiny run of each algorithm, with most of its options on."""

from lit_rl import DDPG, MADDPG, MAPPO, PPO, SAC, TD3, TRPO, BootstrappedDQN

EVERY = {"hidden_sizes": [8], "total_steps": 48, "normalize_obs": True, "lr_decay": 0.5}
REPLAY = {**EVERY, "batch_size": 6, "learning_starts": 12, "updates_per_step": 0.5, "num_envs": 2}
ROLLOUT = {**EVERY, "batch_size": 12, "minibatch_size": 6, "epochs": 2, "normalize_reward": True}
PENDULUM = {"env": "Pendulum-v1", "max_episode_steps": 7}
CARTPOLE = {"env": "CartPole-v1", "max_episode_steps": 7}

FAMILIES = {
    SAC: {**REPLAY, **PENDULUM, "prioritized": True, "n_step": 2, "munchausen": True},
    DDPG: {**REPLAY, **PENDULUM},
    TD3: {**REPLAY, **PENDULUM},
    TRPO: {**ROLLOUT, **PENDULUM, "gsde": True, "adapt": True},
    PPO: {**ROLLOUT, **CARTPOLE},
    BootstrappedDQN: {
        **REPLAY,
        **CARTPOLE,
        "num_heads": 3,
        "train_freq": 1,
        "target_update_every": 10,
        "bonus": True,
        "prior_scale": 1,
    },
    MADDPG: {
        **REPLAY,
        "env": "mpe2.simple_spread_v4",
        "env_kwargs": {"N": 2},
        "max_episode_steps": 7,
        "relational": {"encoder_size": 4, "message_size": 4},
    },
    MAPPO: {
        **ROLLOUT,
        "env": "mpe2.simple_speaker_listener_v4",
        "max_episode_steps": 7,
        "num_envs": 2,
        "self_play": False,
    },
}
REPRESENTATIVE = [SAC, PPO, MADDPG]
"""A replay, rollouts and a team: enough for what the algorithms share. See test_contract.py."""


def name_of(algorithm):
    return algorithm.__name__
