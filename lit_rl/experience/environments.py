"""A model's tasks for training and evaluation, and their instances while a Trainer runs."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, cast

from lit_rl.envs.adapters.environment import Environment, Spaces
from lit_rl.envs.adapters.vector import VectorEnvironment
from lit_rl.envs.batch.protocol import EnvBatch, GroupPlan
from lit_rl.envs.batch.vector_batch import VectorBatch, command_vector
from lit_rl.envs.batch.watchdog import Watchdog, watching_one_call
from lit_rl.envs.batch.workers import open_envs
from lit_rl.envs.diagnose.facts import Facts, diagnose
from lit_rl.envs.diagnose.fingerprint import Fingerprint
from lit_rl.envs.diagnose.independence import SecondOpeningFailed, arrange
from lit_rl.envs.simulators.batch import TensorBatch
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.envs.state.commands import Command, Controls, Journal
from lit_rl.envs.state.layers import Statistics, pooled
from lit_rl.envs.task import Task
from lit_rl.experience.stream import Experience
from lit_rl.storage.plain_state import pack, unpack
from lit_rl.support.messages import UserError, say
from lit_rl.support.seeding import globals_untouched


class Environments:
    # Only while a Trainer runs, and in no copy.
    training: EnvBatch | None = None
    evaluation: Environment | None = None
    experience: Experience | None = None
    watchdog: Any = None
    _takes_turns = False
    """Whether training shares its simulator with evaluation."""

    def __init__(
        self, task: Task, eval_task: Task, saved_spaces: Spaces | None, timeout: float
    ) -> None:
        self.task, self.eval_task, self.timeout = task, eval_task, timeout
        with nullcontext() if saved_spaces else watching_one_call(timeout):
            self.facts: Facts | None = None if saved_spaces else diagnose(task)
        self.spaces: Spaces = saved_spaces or cast(Facts, self.facts).spaces
        self._statistics: Statistics = []
        self._eval_journal = Journal()
        self._normalizers: list[str] = []
        self._fingerprints: dict[str, Fingerprint] = {}
        """By argument, of the tasks that the run was last trained and evaluated on."""

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_statistics": self.statistics()}
        return state | dict.fromkeys(("training", "evaluation", "experience", "watchdog"))

    def changed_tasks(self, evaluates: bool, compares: bool) -> list[str]:
        """Play the tasks, and name the arguments of those that no longer play as they did."""
        with watching_one_call(self.timeout):
            self.facts = self.facts or diagnose(self.task)
            tasks = {"env": (self.task, self.facts)}
            if evaluates and self.eval_task.argument != "env":
                tasks["eval_env"] = self.eval_task, diagnose(self.eval_task)
            changed = [
                name
                for name, (task, now) in tasks.items()
                if compares
                and (saved := self._fingerprints.get(name))
                and now.fingerprint.differs_from(saved)
                and now.fingerprint.differs_from(saved, again=diagnose(task).fingerprint)
            ]
        self._fingerprints = {name: now.fingerprint for name, (_, now) in tasks.items()}
        self._normalizers = self.facts.normalizers
        return changed

    @contextmanager
    def open_training(
        self, plan: GroupPlan, num_workers: int, evaluates: bool, needless: Sequence[str]
    ) -> Iterator[EnvBatch]:
        """``needless`` names the notices that the model's arguments have answered."""
        task = self.task
        with watching_one_call(self.timeout):
            found = self.facts = self.facts or diagnose(task)
        self._require_fit(task, found.spaces)
        if found.size not in (None, plan.num_envs):
            raise UserError(f"env has {found.size} environments, but num_envs is {plan.num_envs}.")
        if self._shares_a_simulator():
            self.eval_task.simulator = task.simulator
        if task.env == self.eval_task.env:
            self.eval_task.reuses_one_instance = task.reuses_one_instance
        num_workers = num_workers or plan.num_envs * task.members_want_processes
        beside = self.eval_task if evaluates else None
        with watching_one_call(self.timeout):
            num_workers, self._takes_turns, notice = arrange(
                task, beside, plan.num_envs, num_workers, found.is_vector
            )
        for text in [notice, *(v for k, v in found.notices.items() if k not in needless)]:
            if text:
                say(text)
        self.watchdog = Watchdog(plan.num_envs, self.timeout)
        envs: EnvBatch
        if found.device:
            simulated = cast(TensorEnvironment, task.open())
            envs = own = TensorBatch(simulated, plan.seed, plan.info_keys, found.can_go_back)
            own.pulses = self.watchdog.pulses
        elif found.is_vector:
            environment = cast(VectorEnvironment, task.open())
            environment.layers.use_statistics(plan.statistics, frozen=False)
            envs = batch = VectorBatch(environment, plan.seed, plan.info_keys)
            batch.pulses = self.watchdog.pulses
        else:
            envs = open_envs(replace(plan, pulses=self.watchdog.pulses), num_workers)
        with closing(envs), self.watchdog.watching(getattr(envs, "describe_worker", None)):
            self.training = envs
            try:
                yield envs
            finally:
                self.training = self.experience = None

    def _shares_a_simulator(self) -> bool:
        own, other = self.task, self.eval_task
        return bool(own.simulator) and own.recipe() == other.recipe()

    def follows_training(self) -> bool:
        """Whether a run can play no evaluation, since its simulator could not be put back."""
        return bool(self.facts and self._shares_a_simulator() and not self.facts.can_go_back)

    def how_it_is_scored(self) -> str:
        """A sentence, for a simulator that evaluation would share."""
        if self.follows_training():
            return (
                "The simulator gives no state from which its steps repeat, so evaluations would "
                "disturb training. best.ckpt follows training's returns, and validate scores it."
            )
        borrows = "Evaluation borrows the simulator, and puts its state back afterwards."
        return borrows * self._shares_a_simulator()

    def open_evaluation(self, render: bool) -> Environment:
        with globals_untouched():
            try:
                environment = self.eval_task.open(evaluation=True, render=render)
            except Exception as error:
                if self.training is None or isinstance(error, UserError):
                    raise
                raise SecondOpeningFailed(self.eval_task, error) from error
        try:
            if self.spaces.stands_in_for(environment.spaces):
                environment.spaces = self.spaces
            self._require_fit(self.eval_task, environment.spaces)
            if len(environment.layers.statistics()) < len(self.statistics()):
                raise UserError(
                    "Training normalises its observations in a wrapper that evaluation lacks. "
                    "Move it to env_wrappers, or use normalize_obs."
                )
        except UserError:
            environment.close()
            raise
        if self.training is None:
            self._eval_journal, self.watchdog = Journal(), Watchdog(0, self.timeout)
        self._eval_journal.repeat(environment.layers)
        self.evaluation, self._eval_start = environment, environment.layers.snapshot()
        return environment

    def close_evaluation(self) -> None:
        environment, self.evaluation = self.evaluation, None
        if environment is not None:
            environment.close()

    def _require_fit(self, task: Task, spaces: Spaces) -> None:
        if not spaces.fits(self.spaces.to_data()):
            raise UserError(
                f"The {task.argument} {task.name} has {spaces}, but the model was made for "
                f"{self.spaces}. Use an environment with the same spaces"
                + (", and train_wrappers that keep them." if self.task.train_wrappers else ".")
            )

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Each evaluation starts alike, and sees the observations as training does now."""
        layers = cast(Environment, self.evaluation).layers
        experience = self.experience if self._takes_turns else None
        place = experience and unpack(pack(experience.state_dict()))
        lent = self.task.simulator if self.training and self._shares_a_simulator() else None
        state = lent and lent.state()
        layers.restore(self._eval_start)
        layers.use_statistics(self.statistics(), frozen=True)
        try:
            with nullcontext() if self.training else self.watchdog.watching():
                yield
        finally:
            if lent:
                lent.restore(state)
            if experience and place:
                layers.use_statistics(self._statistics, frozen=False)
                with globals_untouched():
                    experience.load_state_dict(place)

    def statistics(self) -> Statistics:
        """Of the wrappers that normalise training's observations."""
        has_any = self.facts and "observation statistics" in self.facts.notices
        if self.training and has_any and not self.training.has_failed():  # it may have seen a NaN
            self._statistics = pooled(self.training.statistics())
        return self._statistics

    def start_from(self, header: dict[str, Any]) -> None:
        """Take the wrappers' statistics from the ``state_dict`` of another run."""
        self._statistics = unpack(header["statistics"])

    def set_on_evaluation(self) -> str:
        """What callbacks have set on evaluation's environment, as text that can be compared."""
        return str(sorted(self._eval_journal.values_set().items()))

    def state_dict(self) -> Any:
        state = {"statistics": self.statistics(), "commands": self._eval_journal.to_data()}
        return pack(state | {"fingerprints": self._fingerprints, "normalizers": self._normalizers})

    def load_state_dict(self, packed: Any) -> None:
        state = unpack(packed)
        self._statistics, self._normalizers = state["statistics"], state["normalizers"]
        self._eval_journal = Journal(state["commands"])
        self._fingerprints = {k: Fingerprint(*one) for k, one in state["fingerprints"].items()}

    def training_controls(self) -> Controls:
        if self.training is None:
            raise UserError("train_envs exists only while Trainer.fit runs, from on_fit_start.")
        return Controls(self.training.num_envs, self._command_training)

    def _command_training(self, commands: Sequence[Command]) -> list[Any]:
        answers = cast(EnvBatch, self.training).command(commands)
        if reset := [index for index, answer in enumerate(answers) if answer.has_reset]:
            cast(Experience, self.experience).restart(reset)
        return [answer.result for answer in answers]

    def evaluation_controls(self) -> Controls:
        if (environment := self.evaluation) is None:
            raise UserError(
                "eval_envs exists only while a Trainer runs with eval_episodes above 0."
            )
        if isinstance(environment, TensorEnvironment):
            raise UserError("eval_envs does not serve tensor simulators. Use eval_env_kwargs.")
        return Controls(environment.size or 1, self._command_evaluation)

    def _command_evaluation(self, commands: Sequence[Command]) -> list[Any]:
        """What a command changes becomes part of how each evaluation starts."""
        environment, journal = cast(Environment, self.evaluation), self._eval_journal
        environment.layers.restore(self._eval_start)
        if isinstance(environment, VectorEnvironment):
            answers = command_vector(environment, journal, commands)
        else:
            answers = [journal.carry_out(environment.layers, commands[0])]
        self._eval_start = environment.layers.snapshot()
        return [answer.result for answer in answers]
