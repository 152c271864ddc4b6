"""MADDPG's arguments."""

from collections.abc import Sequence

from lit_rl.settings.declaration import Between, Settings, inherited, setting, settings
from lit_rl.settings.learning import OffPolicySettings
from lit_rl.settings.limits import WIDEST
from lit_rl.support.messages import UserError


@settings
class Relational(Settings):
    """The actor that all agents share."""

    encoder_size: int = setting(
        32,
        "Width of the layers and the LSTM that infer the edges. The replay holds twice this many "
        "floats for each ordered pair of agents and each step.",
        at_most=4_096,
        is_size=True,
    )
    message_size: int = setting(64, "Width of the messages.", at_most=4_096, is_size=True)
    critics_see_memory: bool = setting(
        True,
        "Give the critics a summary of the LSTM's state. The actor learns to remember only with "
        "it, but where the observations tell all it slows learning.",
    )
    edge_cost: float = setting(
        0.0,
        "Weight of the mean probability of an edge in the actor's loss, so that an edge stays "
        "only where its message pays.",
    )


@settings
class MADDPGSettings(OffPolicySettings):
    """Multi-agent DDPG: a centralised critic for each agent, on PettingZoo environments."""

    lr: float = setting(1e-3, "Learning rate.", above=0, search=Between(1e-4, 5e-3))
    tau: float = setting(
        0.01,
        "Share of the way that the target networks move at each update.",
        above=0,
        at_most=1,
        search=Between(0.002, 0.1),
    )
    relational: bool | Relational = setting(
        True,
        "One recurrent actor for all, which reads every agent's observation; false gives each "
        "agent a feed-forward actor on its own.",
    )
    noise_scale: float = setting(
        0.3,
        "Scale of the Ornstein-Uhlenbeck noise on Box actions, at the start.",
        search=Between(0.2, 3.0),
    )
    final_noise_scale: float = setting(0.0, "Where that scale falls to.")
    exploration_fraction: float = setting(1.0, "Share of the run over which it falls.", at_most=1)
    noise_theta: float = setting(0.15, "Share of the noise that decays at each step.", at_most=1)
    noise_sigma: float = setting(0.2, "Deviation of what is added to it at each step.")
    output_penalty: float = setting(
        1e-3, "Weight of the actor's squared outputs in its loss, against saturation."
    )
    critic_hidden_sizes: Sequence[int] | None = setting(
        None,
        "Widths of the critics' hidden layers. By default hidden_sizes.",
        at_most=WIDEST,
        is_size=True,
    )
    max_grad_norm: float | None = inherited(0.5)
    total_steps: int = inherited(625_000)
    num_envs: int = inherited(8)
    gamma: float = inherited(0.95)
    hidden_sizes: Sequence[int] = inherited((128, 128))
    batch_size: int = inherited(1024)
    updates_per_step: float = inherited(0.01)
    eval_every: int = inherited(25_000)
    eval_episodes: int = inherited(40)
    snapshot_every: int | None = inherited(25_000)

    def check(self) -> None:
        super().check()
        if self.encoder is not None:
            raise UserError("encoder is for algorithms of a single agent. Leave it out.")
