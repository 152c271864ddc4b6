"""Bootstrapped DQN's arguments."""

from collections.abc import Sequence
from typing import Literal

from lit_rl.algorithms.cea.settings import AugmentedSettings
from lit_rl.settings.declaration import Between, Role, Settings, inherited, setting, settings
from lit_rl.settings.extensions import Recurrent
from lit_rl.support.messages import UserError

NOT_WITH_EBU = {
    "n_step": "its targets already carry rewards back through the whole episode",
    "prioritized": "it samples whole episodes, not single transitions",
    "her": "a new goal would have to hold for a whole episode",
    "demonstrations": "its batches run through one episode after another",
    "cea": "an imagined step belongs to no episode",
    "recurrent": "its backward pass values each observation on its own",
}


@settings
class EBU(Settings):
    """Episodic backward update."""

    beta: float = setting(
        0.5,
        "How far each step's target moves the value that the step before it bootstraps from.",
        at_most=1,
    )
    max_length: int = setting(
        4500, "Longer episodes are learned from in pieces of this many steps."
    )
    shuffle: int = setting(
        0,
        "Work out the targets of episodes with at least this many steps in all, and use them in "
        "random order. With 0, as published, a batch is consecutive steps of one episode.",
        at_least=0,
        at_most=2**22,
    )


@settings
class Bonus(Settings):
    """Bonuses from the standard deviation of Q over the heads."""

    reward_scale: float | None = setting(
        None, "Weight of the bonus on the reward. By default 0.001, or 5e-5 with ebu."
    )
    next_scale: float | None = setting(
        None, "Weight of the bonus on the next value, with the same defaults."
    )
    normalize_reward: bool = setting(
        False, "Divide the reward's bonus by its running standard deviation."
    )
    normalize_next: bool = setting(
        True, "Divide the next value's bonus by its running standard deviation."
    )


@settings
class BootstrappedDQNSettings(AugmentedSettings):
    """Bootstrapped DQN: Q heads whose disagreement drives exploration, for Discrete actions."""

    lr: float = setting(2.5e-4, "Learning rate.", above=0, search=Between(1e-4, 5e-3))
    num_heads: int = setting(
        10, "Q functions on the shared torso; 1 is plain DQN.", at_most=1_024, is_size=True
    )
    action_selection: Literal["sample", "vote", "ucb", "ids"] = setting(
        "sample",
        "How to act in training: sample (one head for each episode), vote, ucb or ids. "
        "Evaluation always votes.",
    )
    uncertainty_scale: float = setting(
        0.1, "Weight of the heads' standard deviation in ucb and ids."
    )
    double_q: bool = setting(
        False, "Pick the next action with the online head (van Hasselt et al. 2016)."
    )
    prior_scale: float = setting(
        0.0,
        "Add this times a frozen random network to Q (Osband et al. 2018); 3 is usual.",
        search=(0.0, 1.0, 3.0),
    )
    motion_gain: float = setting(
        0.0,
        "Show the network a stack of frames as the newest one, and the changes between them "
        "times this. With 0 it sees the frames as they are.",
        binds_weights=True,
    )
    huber_delta: float = setting(
        1.0,
        "The error beyond which the loss grows linearly. Raise it where a rare step loses much "
        "more than this.",
        above=0,
    )
    gradient_norm: bool = setting(True, "Scale the torso's gradient by 1 / num_heads.")
    max_grad_norm: float | None = inherited(10.0)
    target_update_every: int = setting(
        10_000, "Steps between copies to the target network.", search=Between(100, 10_000)
    )
    exploration_fraction: float = setting(
        0.05,
        "Share of the run over which epsilon falls from 1.",
        at_most=1,
        is_skipped_by_init_from=True,
        search=Between(0.02, 0.5),
    )
    final_epsilon: float = setting(
        0.1, "Chance of a random action after that.", at_most=1, search=Between(0.005, 0.1)
    )
    eval_epsilon: float = setting(
        0.0,
        "Chance of a random action in evaluation.",
        at_most=1,
        restarts_best=True,
        role=Role.SCORING,
    )
    ebu: bool | EBU = setting(False, "Learn from whole episodes, backward (Lee et al. 2019).")
    bonus: bool | Bonus = setting(
        False, "Be optimistic where the heads disagree; with ebu this is OB2I (Bai et al. 2021)."
    )
    recurrent: bool | Recurrent = setting(
        False, "Remember, through an LSTM between the torso and the heads."
    )
    total_steps: int = inherited(5_000_000)
    hidden_sizes: Sequence[int] = inherited(
        (512,),
        help="Widths of the hidden layers. The last is each head's own, and the rest are shared.",
    )
    batch_size: int = inherited(32)
    learning_starts: int = inherited(50_000)
    train_freq: int = inherited(4)
    updates_per_step: float = inherited(0.25)
    eval_every: int = inherited(100_000)

    def check(self) -> None:
        super().check()
        if self.cea and self.recurrent:
            raise UserError("recurrent needs histories, and cea imagines single steps. Drop one.")
        for name, reason in NOT_WITH_EBU.items():
            if self.ebu and (self.n_step > 1 if name == "n_step" else getattr(self, name)):
                fix = "Set n_step to 1, or leave ebu out." if name == "n_step" else "Turn one off."
                raise UserError(f"{name} does not combine with ebu: {reason}. {fix}")
