"""The arguments that all models, all algorithms, or a whole family of them share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from lit_rl.settings.declaration import Between, Code, Role, Settings, inherited, setting, settings
from lit_rl.settings.extensions import GSDE, HER, Demonstrations, Prioritized
from lit_rl.settings.limits import LARGEST_BATCH, WIDEST
from lit_rl.settings.task import TaskSettings
from lit_rl.support.messages import UserError

Activation = Literal["relu", "tanh", "silu", "gelu", "elu", "mish", "leaky_relu"]
OVERLAP = (
    "Collect in a worker while the updates run, with weights that are one round old. It needs a "
    "second core to be quicker, and gives the same weights without one."
)


@settings
class OptimizerSettings(Settings):
    """How any model steps its weights."""

    optimizer: str | dict[str, Any] | None = setting(
        None,
        "A torch.optim class in place of Adam, by name or as a mapping with class_path and "
        "init_args. Each of the optimizers keeps its own learning rate.",
        names=Code.OPTIMIZER,
    )
    lr_scheduler: str | dict[str, Any] | None = setting(
        None,
        "A torch.optim.lr_scheduler class, given the same way. It is stepped once for each step "
        "of its optimizer.",
        names=Code.SCHEDULER,
    )
    max_grad_norm: float | None = setting(
        None, "Clip each optimizer's gradients to this norm; null does not clip.", above=0
    )


@settings
class AlgorithmSettings(TaskSettings, OptimizerSettings):
    """Learning and watching. Steps are summed over all environments."""

    check_task: bool = setting(
        True,
        "On a resume, play a few seeded steps, and go on in a new folder if the environment no "
        "longer plays or pays as it did.",
        role=Role.WATCHING,
    )
    init_from: str | None = setting(
        None,
        "A checkpoint whose weights and normalisers start this run, at step 0 and with no random "
        "warm-up.",
    )
    normalize_obs: bool = setting(
        False,
        "Standardise observations by their running mean and deviation, which are saved with the "
        "policy.",
        search=(False, True),
    )
    encoder: str | dict[str, Any] | None = setting(
        None,
        "Your own torch module, from observations to features, as an import path or a mapping "
        "with class_path and init_args. Each network gets its own in front.",
        names=Code.ENCODER,
    )
    total_steps: int = setting(
        1_000_000, "Train for this many steps. Raise it on a resume to go on.", role=Role.BUDGET
    )
    total_episodes: int | None = setting(
        None, "Also stop once this many training episodes have ended.", role=Role.BUDGET
    )
    gamma: float = setting(
        0.99, "The discount factor.", at_most=1, search=(0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
    )
    hidden_sizes: Sequence[int] = setting(
        (256, 256), "Widths of the networks' hidden layers.", at_most=WIDEST, is_size=True
    )
    activation: Activation = setting(
        "relu",
        "After each hidden layer: relu, tanh, silu, gelu, elu, mish or leaky_relu.",
        binds_weights=True,
    )
    layer_norm: bool = setting(
        False, "Normalise each hidden layer before its activation (Ba et al. 2016)."
    )
    batch_size: int = setting(
        256, "Transitions in each update.", at_most=LARGEST_BATCH, is_size=True
    )
    lr_decay: bool | float = setting(
        False,
        "Lower the learning rates linearly over the run: true goes to zero, a number takes off "
        "that share (0.9 ends at a tenth).",
        at_most=1,
        is_outside_update=True,
    )
    num_threads: int | None = setting(
        None,
        "Threads for torch. By default one for small networks, else up to 8.",
        at_most=1_024,
        role=Role.SPEED,
    )
    compile: bool | None = setting(
        None,
        "Trace the update and the policy, and run them without Python: as C on a CPU, and on CUDA "
        "as a graph. By default where that repays its few seconds.",
        role=Role.SPEED,
    )
    eval_every: int = setting(
        10_000,
        "Steps between evaluations; 0 leaves only the final one.",
        at_least=0,
        role=Role.WATCHING,
    )
    eval_episodes: int = setting(
        5,
        "Episodes in each evaluation. With 0 none is played, no second environment is opened, "
        "and best.ckpt follows train/return_avg100.",
        at_least=0,
        at_most=2**20,
        restarts_best=True,
        role=Role.WATCHING,
    )
    eval_max_steps: int | None = setting(
        None,
        "Cut evaluation episodes at this length. By default at least 10,000, the environment's "
        "time limit, and four times training's longest episode.",
        restarts_best=True,
        role=Role.SCORING,
    )
    eval_deterministic: bool = setting(
        True,
        "With false, evaluation samples actions as training does, for tasks where only a mixed "
        "policy works.",
        restarts_best=True,
        role=Role.SCORING,
    )
    baseline: str | Callable[..., Any] | None = setting(
        None,
        "Your own rule from an observation to an action, as an import path or in Python a "
        "function. It is scored on evaluation's episodes, as eval/baseline_return.",
        names=Code.RULE,
        role=Role.WATCHING,
    )
    monitor: str = setting(
        "eval/return", "The metric whose highest value picks best.ckpt.", role=Role.WATCHING
    )
    log_every: int = setting(500, "Steps between rows of training metrics.", role=Role.WATCHING)
    log_info_keys: Sequence[str] | str = setting(
        (), "Entries of each episode's last info to log, such as is_success.", role=Role.WATCHING
    )
    checkpoint_every: int | None = setting(
        50_000,
        "Steps between saves of last.ckpt, besides those at evaluations; 0 for none.",
        at_least=0,
        role=Role.WATCHING,
    )
    snapshot_every: int | None = setting(
        0, "Steps between kept copies of the policy; 0 for none.", at_least=0, role=Role.WATCHING
    )
    render: Literal["gif", "mp4", "human"] | None = setting(
        None,
        "Record evaluations as gif or mp4, or show them in a window with human.",
        role=Role.WATCHING,
    )
    render_fps: float | None = setting(
        None,
        "Frames a second for render. By default the environment's own rate.",
        above=0,
        role=Role.WATCHING,
    )

    def check(self) -> None:
        for name in ("render", "eval_env", "eval_env_kwargs", "baseline"):
            if getattr(self, name) and not self.eval_episodes:
                raise UserError(f"{name} is for evaluation, but eval_episodes is 0. Drop one.")


@settings
class OffPolicySettings(AlgorithmSettings):
    """The replay."""

    buffer_size: int = setting(1_000_000, "Transitions that the replay holds.")
    learning_starts: int = setting(
        1_000, "Steps of random actions before the first update.", at_least=0
    )
    updates_per_step: float = setting(
        1.0,
        "Updates for each environment step, whatever num_envs is. May be a fraction.",
        above=0,
        at_most=1_000,
    )
    train_freq: int = setting(
        1, "Steps that each environment takes between rounds of updates.", at_most=2**20
    )
    n_step: int = setting(
        1, "Rewards summed in a target before it bootstraps.", at_most=10_000, search=(1, 3, 5, 10)
    )
    prioritized: bool | Prioritized = setting(
        False, "Sample transitions by their TD error (Schaul et al. 2016)."
    )
    her: bool | HER = setting(
        False, "Replay transitions with goals that were reached anyway (Andrychowicz et al. 2017)."
    )
    demonstrations: str | Demonstrations | None = setting(
        None,
        "A log from which half of each batch comes: a file, an earlier run's folder or a Minari "
        "dataset's id. Or a mapping of source, share and its columns.",
    )
    normalize_reward: bool = setting(
        False,
        "Learn from rewards divided by the running deviation of the discounted return. The "
        "replay and the logs keep raw rewards.",
        search=(False, True),
    )
    overlap: bool = setting(False, OVERLAP)

    def check(self) -> None:
        super().check()
        if self.learning_starts > self.buffer_size:
            raise UserError(
                f"learning_starts must be from 0 to buffer_size ({self.buffer_size:,}), not "
                f"{self.learning_starts:,}: the replay would never hold that many."
            )


@settings
class DeterministicSettings(OffPolicySettings):
    """A deterministic actor with Gaussian exploration, and its critics."""

    actor_lr: float = setting(
        3e-4, "Learning rate of the actor.", above=0, search=Between(1e-4, 5e-3)
    )
    critic_lr: float = setting(
        3e-4, "Learning rate of the critics.", above=0, search=Between(1e-4, 5e-3)
    )
    tau: float = setting(
        0.005,
        "Share of the way that the target networks move at each of the actor's updates.",
        above=0,
        at_most=1,
        search=Between(0.002, 0.1),
    )
    noise_std: float = setting(
        0.1,
        "Deviation of the exploration noise, with actions scaled to [-1, 1].",
        search=Between(0.05, 0.7),
    )
    critic_hidden_sizes: Sequence[int] | None = setting(
        None,
        "Widths of the critics' hidden layers. By default hidden_sizes, twice over if that is a "
        "single layer.",
        at_most=WIDEST,
        is_size=True,
    )


@settings
class OnPolicySettings(AlgorithmSettings):
    """Rollouts."""

    batch_size: int = inherited(
        2048,
        help="Steps in each rollout, summed over the environments and rounded up to a multiple of "
        "num_envs.",
        search=(256, 512, 1024, 2048, 4096),
    )
    minibatch_size: int = setting(
        64, "Samples in each Adam step, at most.", at_most=LARGEST_BATCH, is_size=True
    )
    rollout_length: int | None = setting(
        None,
        "At least this many steps of each environment in a rollout: batch_size grows to fit.",
        at_most=2**20,
        is_outside_update=True,
    )
    max_minibatches: int | None = setting(
        None,
        "At most this many Adam steps in a pass: minibatch_size grows to fit.",
        is_outside_update=True,
    )
    epochs: int = setting(
        10, "Passes that Adam makes over each rollout.", at_most=2**20, is_outside_update=True
    )
    gae_lambda: float = setting(
        0.95,
        "From one-step advantages at 0 to whole returns at 1.",
        at_most=1,
        search=(0.8, 0.9, 0.95, 0.98),
    )
    normalize_reward: bool = setting(
        False,
        "Learn from rewards divided by the running deviation of the discounted return. Logged "
        "returns stay the environment's own.",
        search=(False, True),
    )
    initial_std: float = setting(
        1.0,
        "Where the noise of Box actions starts, with the bounds at -1 and 1.",
        above=0,
        initializes="actor.log_std",
    )
    gsde: bool | GSDE = setting(
        False,
        "Explore Box actions with noise that depends on the state and lasts several steps "
        "(Raffin et al. 2021).",
    )
    critic_hidden_sizes: Sequence[int] | None = setting(
        None,
        "Widths of the critics' hidden layers. By default hidden_sizes.",
        at_most=WIDEST,
        is_size=True,
    )
    hidden_sizes: Sequence[int] = inherited((64, 64))
    activation: Activation = inherited("tanh")
    eval_every: int = inherited(50_000)
    log_every: int = inherited(1)
