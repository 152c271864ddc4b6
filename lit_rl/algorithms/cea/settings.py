"""The arguments of CEA, and of the model that pretrains its transitions."""

from collections.abc import Sequence
from typing import Literal

from lit_rl.settings.declaration import Settings, setting, settings
from lit_rl.settings.learning import OffPolicySettings, OptimizerSettings
from lit_rl.settings.limits import LARGEST_BATCH, WIDEST
from lit_rl.support.messages import UserError

AUGMENTATIONS_KEPT = 8


@settings
class CEA(Settings):
    """Counterfactual experience augmentation."""

    model_path: str | None = setting(
        None, "A TransitionModel checkpoint. Without one, the model learns during the run."
    )
    every: int = setting(
        4000, "Steps between augmentations. Without ageing, they end once the replay is full."
    )
    num_samples: int = setting(
        128, "Real transitions expanded each time.", at_most=100_000, is_size=True
    )
    num_actions: int = setting(
        3,
        "New Box actions tried from each of them. Of Discrete ones, all the others are.",
        at_most=1_024,
        is_size=True,
    )
    keep_ratio: float = setting(
        0.2, "Share of the candidates that is kept: the most plausible ones.", above=0, at_most=1
    )
    kernel_variance: float = setting(
        0.2, "Variance of the kernels whose entropy the new actions maximise.", above=0
    )
    action_steps: int = setting(20, "Adam steps that search for the new actions.", at_most=100_000)
    action_lr: float = setting(0.08, "Their learning rate.", above=0)
    model_hidden_size: int = setting(
        128, "Width of the transition model.", at_most=WIDEST, is_size=True
    )
    model_lr: float = setting(1e-4, "Its learning rate, when it learns during the run.", above=0)
    model_batch_size: int = setting(
        128, "Real transitions in each of its updates.", at_most=LARGEST_BATCH, is_size=True
    )
    model_every: int = setting(5, "The agent's updates for each of the model's.")
    condition_on_state: bool = setting(
        False, "Let the model see the state too, where the change depends on it."
    )
    reward: Literal["nearest", "learned"] = setting(
        "nearest",
        "nearest takes the reward and termination of the nearest real next state. learned "
        "predicts them, and keeps the candidates on which an ensemble disagrees least.",
    )
    max_age: int | None = setting(
        None,
        "Steps after which a generated transition is dropped. By default never, as published, "
        "but 8 times every with condition_on_state or a learned reward.",
    )
    share: float | None = setting(
        None,
        "Of each batch, for generated transitions. By default their share of all stored.",
        above=0,
        at_most=1,
    )

    def check(self) -> None:
        if (self.max_age or self.every) < self.every:
            raise UserError(f"cea.max_age must be at least cea.every ({self.every:,}). Raise it.")
        if self.share == 1:
            raise UserError("cea.share must be below 1, so that real transitions count too.")

    @property
    def lifetime(self) -> int | None:
        """The steps for which a generated transition is kept, or None for ever."""
        is_published = not self.condition_on_state and self.reward == "nearest"
        return self.max_age or (None if is_published else AUGMENTATIONS_KEPT * self.every)


@settings
class AugmentedSettings(OffPolicySettings):
    """Those of an algorithm that offers CEA."""

    cea: bool | CEA = setting(False, "Add imagined transitions for actions that were not taken.")

    def check(self) -> None:
        super().check()
        if self.cea and self.her:
            raise UserError("her needs whole episodes, and cea imagines single steps. Drop one.")


@settings
class TransitionModelSettings(OptimizerSettings):
    """The model of cea, pretrained on the replay of earlier runs."""

    runs: Sequence[str] | str = setting(
        (), "Folders of off-policy runs on one environment, whose replays it learns from."
    )
    epochs: int = setting(150, "Passes over their transitions.", at_most=2**20)
    hidden_size: int = setting(
        128,
        "Width of the hidden layer of the encoder and of the decoder.",
        at_most=WIDEST,
        is_size=True,
    )
    lr: float = setting(1e-4, "Learning rate.", above=0)
    batch_size: int = setting(
        128, "Transitions in each update.", at_most=LARGEST_BATCH, is_size=True
    )
    condition_on_state: bool = setting(
        False, "Let it see the state too, for a cea with that setting."
    )
