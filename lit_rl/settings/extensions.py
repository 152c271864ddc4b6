"""The settings of the extensions that several algorithms have."""

from collections.abc import Sequence
from typing import Literal

from lit_rl.settings.declaration import Settings, setting, settings
from lit_rl.support.messages import UserError


@settings
class Prioritized(Settings):
    """Proportional prioritized replay."""

    alpha: float = setting(
        0.6, "Transitions are drawn in proportion to (|TD error| + epsilon) ** alpha.", at_most=1
    )
    beta: float = setting(
        0.4,
        "Exponent of the importance weights at the start. It rises to 1 over the run.",
        at_most=1,
    )
    epsilon: float = setting(
        1e-6, "Keeps a transition without error from never being drawn again.", above=0
    )


@settings
class HER(Settings):
    """Hindsight replay."""

    share: float = setting(
        0.8, "Of each batch, the transitions that get another goal.", above=0, at_most=1
    )
    strategy: Literal["future", "final", "episode"] = setting(
        "future",
        "That goal was achieved later in the episode (future), at its end (final), or anywhere "
        "in it (episode).",
    )
    info_keys: Sequence[str] | None = setting(
        None,
        "The entries of info that compute_reward needs. By default those that it looks for in a "
        "short trial.",
    )


Names = Sequence[str] | str | None


@settings
class Dataset(Settings):
    """A log, and for a table the columns of each role. By default those named for the role."""

    source: str = setting(
        "",
        "A CSV, Parquet or .npz file, the folder of an off-policy run, or a local Minari dataset's "
        "id. In Python also a mapping of arrays, or a DataFrame.",
        may_be_data=True,
    )
    observations: Names = setting(None, "The columns that the policy sees.")
    actions: Names = setting(None, "The columns that it sets.")
    rewards: str | None = setting(None, "The column of what each row's action earned.")
    terminations: str | None = setting(
        None, "The column that is 1 where nothing more could be earned, as after a failure."
    )
    truncations: str | None = setting(
        None, "The column that is 1 where only the record ends, as at a time limit."
    )
    episodes: str | None = setting(None, "The column that names each row's episode or machine.")
    times: str | None = setting(
        None, "The column of each row's time, by which order and gaps are checked. '' for none."
    )
    next_observations: Names = setting(None, "Where each action led. By default the next row's.")
    masks: Names = setting(None, "For action_masks: a column for each action, 1 if it was allowed.")
    action_kind: Literal["auto", "discrete", "continuous"] = setting(
        "auto",
        "Without an environment, auto takes one column of labels, or of up to 16 different whole "
        "numbers, as discrete.",
    )

    def check(self) -> None:
        if isinstance(self.source, str) and not self.source:
            raise UserError(
                f"{type(self).__name__.lower()} needs a source: a file, a run's folder, or a "
                "Minari dataset's id."
            )


@settings
class Demonstrations(Dataset):
    """Transitions that someone else collected."""

    share: float = setting(0.5, "Of each batch, the part that comes from them.", above=0, at_most=1)

    def check(self) -> None:
        super().check()
        if self.share == 1:
            raise UserError(
                "demonstrations.share must be below 1, or nothing else is learned from."
            )


@settings
class Recurrent(Settings):
    """An LSTM."""

    size: int = setting(64, "Its width.", at_most=4_096, is_size=True)
    sequence_length: int = setting(
        16, "Steps that gradients pass back through.", at_least=2, at_most=16_384, is_size=True
    )


@settings
class GSDE(Settings):
    """Generalised state-dependent exploration."""

    resample_every: int = setting(4, "Steps for which each environment keeps its noise matrix.")
