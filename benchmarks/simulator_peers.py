"""rsl_rl's and skrl's PPO on the example simulator. Both get lit_rl's widths and a wiser critic."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from lit_rl.envs.examples.quadrotor import Quadrotors

Report = Callable[[int, Callable[[Any], Tensor]], None]
"""Called after each update with the steps so far and the deterministic policy."""
WIDTHS = [64, 64]
ROLLOUT = 24
ENDLESS = 10**6


class AsVecEnv:
    """The simulator in rsl_rl's convention."""

    def __init__(self, simulator: Quadrotors) -> None:
        self.simulator, self.num_envs, self.device = simulator, simulator.num_envs, simulator.device
        self.num_actions, self.max_episode_length, self.cfg = (
            3,
            simulator.max_episode_steps,
            dict[str, Any](),
        )
        self.obs = simulator.reset(seed=torch.initial_seed())[0]

    def get_observations(self) -> Any:
        from tensordict import TensorDict

        return TensorDict(self.obs, [self.num_envs])

    def step(self, actions: Tensor) -> Any:
        self.obs, reward, terminated, truncated, _ = self.simulator.step(actions)
        extras = {"time_outs": truncated & ~terminated}
        return self.get_observations(), reward, terminated | truncated, extras


def with_rsl_rl(simulator: Quadrotors, is_equal: bool, report: Report) -> None:
    """The equal settings are its defaults."""
    from rsl_rl.runners import OnPolicyRunner

    network = {"class_name": "MLPModel", "hidden_dims": WIDTHS, "obs_normalization": True}
    settings = {
        "num_steps_per_env": ROLLOUT,
        "save_interval": ENDLESS,
        "obs_groups": {"actor": ["policy"], "critic": ["policy", "critic"]},
        "algorithm": {"class_name": "PPO"},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": dict(network),
    }
    runner = OnPolicyRunner(AsVecEnv(simulator), settings, device=str(simulator.device))
    runner.iteration_callbacks.append(
        lambda _, done, *__: report((done + 1) * ROLLOUT * simulator.num_envs, runner.alg.actor)
    )
    runner.learn(ENDLESS)


def _skrl_models(spaces: dict[str, Any]) -> dict[str, Any]:
    from skrl.models.torch import DeterministicMixin, GaussianMixin, Model

    def layers(inputs: int, outputs: int) -> nn.Module:
        first, second = WIDTHS
        hidden = nn.Linear(inputs, first), nn.ELU(), nn.Linear(first, second), nn.ELU()
        return nn.Sequential(*hidden, nn.Linear(second, outputs))

    class Actor(GaussianMixin, Model):
        def __init__(self) -> None:
            Model.__init__(self, **spaces)
            GaussianMixin.__init__(self)
            self.net, self.log_std = layers(11, 3), nn.Parameter(torch.zeros(3))

        def compute(self, inputs: Any, role: str) -> Any:
            return self.net(inputs["observations"]), {"log_std": self.log_std}

    class Critic(DeterministicMixin, Model):
        def __init__(self) -> None:
            Model.__init__(self, **spaces)
            DeterministicMixin.__init__(self)
            self.net = layers(15, 1)

        def compute(self, inputs: Any, role: str) -> Any:
            return self.net(inputs["states"]), {}

    return {"policy": Actor(), "value": Critic()}


def with_skrl(simulator: Quadrotors, is_equal: bool, report: Report) -> None:
    """Beyond its defaults it always gets the scalers and time-outs that its examples turn on."""
    from skrl.agents.torch.ppo import PPO
    from skrl.memories.torch import RandomMemory
    from skrl.resources.preprocessors.torch import RunningStandardScaler
    from skrl.resources.schedulers.torch import KLAdaptiveLR

    device, sizes = simulator.device, {"observation": 11, "state": 15, "value": 1}
    spaces = {f"{k}_space": Box(-1e9, 1e9, (sizes[k],)) for k in ("observation", "state")}
    shared: dict[str, Any] = {
        **spaces,
        "action_space": simulator.single_action_space,
        "device": device,
    }
    settings: dict[str, Any] = {"time_limit_bootstrap": True}
    settings["experiment"] = {"write_interval": 0, "checkpoint_interval": 0}
    for name, size in sizes.items():
        settings[f"{name}_preprocessor"] = RunningStandardScaler
        settings[f"{name}_preprocessor_kwargs"] = {"size": size, "device": device}
    if is_equal:
        settings |= {"rollouts": ROLLOUT, "learning_epochs": 5, "mini_batches": 4}
        settings |= {"entropy_loss_scale": 0.01, "value_loss_scale": 1.0, "grad_norm_clip": 1.0}
        settings["learning_rate_scheduler"] = KLAdaptiveLR
    length = settings.get("rollouts", 16)
    memory = RandomMemory(memory_size=length, num_envs=simulator.num_envs, device=device)
    agent = PPO(models=_skrl_models(shared), memory=memory, cfg=settings, **shared)
    agent.init()
    agent.enable_training_mode(True)

    def split(groups: Any) -> tuple[Tensor, Tensor]:
        return groups["policy"], torch.cat([groups["policy"], groups["critic"]], 1)

    def policy(groups: Any) -> Any:
        return agent.policy.net(agent._observation_preprocessor(groups["policy"]))

    obs, state = split(simulator.reset(seed=torch.initial_seed())[0])
    for step in range(ENDLESS):
        when = {"timestep": step, "timesteps": ENDLESS}
        with torch.no_grad():
            actions = agent.act(obs, state, **when)[0]
            groups, *outcome, info = simulator.step(actions)
            reward, terminated, truncated = (one[:, None] for one in outcome)
            reached, next_state = split(info["final_obs"])
            agent.record_transition(
                **{"observations": obs, "states": state, "actions": actions, "rewards": reward},
                **{"next_observations": reached, "next_states": next_state, "infos": {}},
                **{"terminated": terminated, "truncated": truncated, **when},
            )
        agent.post_interaction(**when)
        obs, state = split(groups)
        if (step + 1) % length == 0:
            report((step + 1) * simulator.num_envs, policy)
