"""MAPPO's arguments."""

from typing import Literal

from lit_rl.algorithms.ppo.settings import PPOSettings
from lit_rl.settings.declaration import Settings, inherited, setting, settings
from lit_rl.support.messages import UserError


@settings
class SelfPlay(Settings):
    """A pool of earlier policies to play against."""

    pool_size: int = setting(
        8, "Earlier policies that are kept, spread over the whole run.", at_least=2, at_most=256
    )
    every: int = setting(20_000, "Steps between additions to the pool.")
    latest_share: float = setting(
        0.5, "Of the games, those in which the policy plays itself as it is now.", at_most=1
    )


@settings
class MAPPOSettings(PPOSettings):
    """PPO for several agents, each of which acts on its own observation: teams and games."""

    central_critic: bool = setting(
        True,
        "The critic sees the environment's state(), or else all observations. With false it sees "
        "only the agent's own, which is IPPO.",
    )
    share: Literal["kind", "all", "none"] = setting(
        "kind",
        "Which agents share weights. With kind, those that have the same spaces and the same name "
        "before the last underscore.",
    )
    index_scale: float = setting(
        1.0,
        "The size of the one-hot input that tells shared weights which agent they act for. With a "
        "small one, agents take fixed roles only where nothing else serves.",
    )
    self_play: bool | SelfPlay | None = setting(
        None,
        "For two sides that oppose each other: play against a pool of earlier policies, and score "
        "against baseline or random play. By default where random play shows opposed rewards.",
    )
    action_masks: bool | None = inherited(  # type: ignore[assignment]
        None, help="Never choose what the environment's mask forbids. By default if it has one."
    )
    num_envs: int = inherited(128)
    batch_size: int = inherited(3200)
    minibatch_size: int = inherited(2**16, help="Agents' steps in each Adam step, at most.")
    lr: float = inherited(7e-4)
    entropy_coef: float = inherited(0.01)
    max_grad_norm: float | None = inherited(10.0)
    eval_episodes: int = inherited(40)

    def check(self) -> None:
        super().check()
        if self.self_play and self.overlap:
            raise UserError("overlap acts in a worker, which has no pool for self_play. Drop one.")
