"""The recipe for an environment, which any process can follow."""

import gc
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AsyncVectorEnv, VectorEnv, VectorWrapper

from lit_rl.envs.adapters.agent_tuple import AgentTuple, has_tuples, pays_each
from lit_rl.envs.adapters.environment import Environment
from lit_rl.envs.adapters.factories import Made
from lit_rl.envs.adapters.interfaces import kind_of, require_seeded_reset
from lit_rl.envs.adapters.single_agent import GymEnvironment
from lit_rl.envs.adapters.team import TeamEnvironment
from lit_rl.envs.adapters.turns import TurnEnvironment
from lit_rl.envs.adapters.vector import VectorEnvironment
from lit_rl.envs.simulators import opening, vmas
from lit_rl.envs.simulators.conventions import Simulator
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.envs.spaces.observations import View
from lit_rl.envs.state.layers import RewardTap, layers_of
from lit_rl.envs.suites.atari import is_atari, open_atari
from lit_rl.envs.suites.quirks import made_repeatable
from lit_rl.envs.suites.registry import find_spec, make_from_spec, make_team, names_team_module
from lit_rl.support.imports import FUNCTION, import_recipe
from lit_rl.support.messages import UserError, cannot_draw


@dataclass
class Task:
    env: str | Callable[..., Any] | None
    kwargs: Mapping[str, Any]
    wrappers: Sequence[Any]
    max_episode_steps: int | None
    train_wrappers: Sequence[Any] = ()
    view: View = field(default_factory=View)
    argument: str = "env"
    """The name under which the user gave it."""
    inherited: Sequence[str] = ()
    """Those of ``kwargs`` that are another environment's, and are dropped if this has no use."""
    instances: str = "auto"
    """The ``env_instances`` argument."""
    action_limit: float | None = None
    needs_bounds: bool = False
    """Whether a simulator's actions get a limit of 1 if they have none."""

    # Found out as it is opened.
    reuses_one_instance: bool | None = None
    """Whether ``env`` hands out one object that it keeps, and does not make a new one."""
    members: Sequence[Callable[[], Any]] = field(default=(), repr=False)
    """What a loop of Gymnasium's would make. Unless the factory changes those, we open them."""
    members_want_processes: bool = False
    pays_each: bool | None = None
    """Whether a Gymnasium environment with Tuple spaces holds several agents."""
    gives_tensors: bool | None = None
    simulator: Simulator | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.instances != "auto":
            self.reuses_one_instance = self.instances == "same"

    def __reduce__(self) -> tuple[Any, ...]:
        """A lambda or a notebook's class must survive the pickling of a model."""
        # A spawned worker lacks what a script registered under its __main__ guard.
        spec = gym.registry.get(self.env) if isinstance(self.env, str) else None
        return _unpickled, (cloudpickle.dumps((vars(self) | {"simulator": None}, spec)),)

    def __deepcopy__(self, memo: object) -> "Task":
        return self

    @property
    def name(self) -> str:
        if isinstance(self.env, str):
            return self.env
        return getattr(self.env, "__name__", "env").replace("<lambda>", "env")

    def for_evaluation(self, env: Any, kwargs: Mapping[str, Any]) -> "Task":
        """Another ``env`` gets those of this one's arguments that it takes."""
        other = {"env": env, "argument": "eval_env"} if env is not None else {}
        task = Task(self.env, {**self.kwargs, **kwargs}, self.wrappers, self.max_episode_steps)
        return replace(
            task,
            view=self.view,
            instances=self.instances,
            action_limit=self.action_limit,
            needs_bounds=self.needs_bounds,
            **other,
            inherited=[*self.kwargs.keys() - kwargs.keys()] * bool(other),
        )

    def open(
        self, index: int = 0, *, evaluation: bool = False, render: bool = False
    ) -> Environment:
        """Make one environment. Some are played by other rules in ``evaluation``."""
        if self.env in (None, FUNCTION):
            raise UserError(
                f"There is no {self.argument}. A checkpoint cannot hold a function, so pass it "
                f"again: lit_rl.load(path, {self.argument}=make_env), or --model.{self.argument} "
                "with an id."
            )
        if simulator := self.simulator or opening.kept_for(self.recipe()):
            return self._on(simulator)
        if self._has_id():
            spec = find_spec(str(self.env))
            if is_atari(spec, self.kwargs):
                kwargs = self._kwargs(render)
                return open_atari(
                    spec, kwargs, self.max_episode_steps, self.wrap, evaluation, self.view
                )
        env = self.make(render, index, evaluation)
        if self.gives_tensors is None:
            self.gives_tensors = opening.gives_tensors(env)
        if self.gives_tensors and not opening.spends_steps_on_resets(env):
            return self._on(opening.keep(self.recipe(), self.wrap(env)))
        if self.action_limit:
            raise UserError("action_limit is for tensor simulators. Here, declare the bounds.")
        env = cast(Any, opening.OnTheHost(env)) if self.gives_tensors else env
        kind = kind_of(env)
        require_seeded_reset(env)
        if kind == "turns" and self.train_wrappers:
            raise UserError("train_wrappers cannot wrap a turn-based game. Use env_wrappers.")
        if render and kind not in ("team", "turns") and env.render_mode != "rgb_array":
            raise cannot_draw(self.name)
        env = self.wrap(made_repeatable(env) if kind == "single" else env)
        # A wrapper may turn one kind into another, and need not subclass anything.
        environment = self._adapted(env, kind if _only_steps(env) else kind_of(env))
        environment.reuses_one_instance = bool(self.reuses_one_instance and not self.members)
        return environment

    def recipe(self) -> tuple[Any, ...]:
        """Equal for tasks that would open the same simulator."""
        kwargs = sorted(self.kwargs.items())
        spec = isinstance(self.env, str) and gym.registry.get(self.env.rpartition(":")[2])
        makers = spec and (spec.entry_point, spec.vector_entry_point)  # a notebook registers anew
        return self.env, makers, repr(kwargs), repr(list(self.wrappers)), self.max_episode_steps

    def _on(self, simulator: Simulator) -> Environment:
        self.simulator = simulator
        if self.train_wrappers:
            raise UserError(
                "A simulator is opened once, so evaluation could not do without train_wrappers. "
                "Use env_wrappers."
            )
        if self.max_episode_steps not in (None, simulator.time_limit):
            raise UserError(
                "max_episode_steps cannot cut a simulator's episodes. Give the limit to the "
                "simulator itself."
            )
        environment = TensorEnvironment(simulator, self.view, self.action_limit)
        if self.needs_bounds and "unbounded" in environment.spaces.needs():
            environment = TensorEnvironment(simulator, self.view, 1.0)
            environment.notice = (
                "The simulator's actions have no bounds, and this algorithm needs some. It keeps "
                "them within -1 and 1: set action_limit to change that."
            )
        return environment

    def _adapted(self, env: Any, kind: str) -> Environment:
        match kind:
            case "team":
                return TeamEnvironment(env, self.max_episode_steps, self.view)
            case "turns":
                return TurnEnvironment(env, self.max_episode_steps, self.view)
            case "vector" if self.max_episode_steps:
                raise UserError(
                    "max_episode_steps cannot cut a vector environment's episodes. Give the limit "
                    "to the environment itself."
                )
            case "vector":
                return VectorEnvironment(env, self.view)
        if self.pays_each is None and has_tuples(env):
            self.pays_each = pays_each(env)
        if self.pays_each:
            return TeamEnvironment(AgentTuple(env), self.max_episode_steps, self.view)
        return GymEnvironment(env, self.view)

    def _has_id(self) -> bool:
        """Whether Gymnasium's registry makes it."""
        env = self.env
        return isinstance(env, str) and not (env.startswith(vmas.PREFIX) or names_team_module(env))

    def _kwargs(self, render: bool) -> dict[str, Any]:
        kwargs = {**self.kwargs, **({"render_mode": "rgb_array"} if render else {})}
        maker: Any = self.env
        optional = [*self.inherited, *["render_mode"] * (render or callable(maker))]
        if optional and self._has_id():
            maker = find_spec(maker).entry_point
            maker = load_env_creator(maker) if isinstance(maker, str) else maker
        return {k: v for k, v in kwargs.items() if k not in optional or _takes(maker, k)}

    def make(self, render: bool, index: int = 0, evaluation: bool = False) -> Any:
        """The user's environment with its time limit, before ``env_wrappers``."""
        kwargs = self._kwargs(render)
        if self._has_id():
            return make_from_spec(find_spec(str(self.env)), self.max_episode_steps, kwargs)
        if isinstance(self.env, str):
            make = vmas.make_vmas if self.env.startswith(vmas.PREFIX) else make_team
            return make(self.env, self.max_episode_steps, kwargs)
        if render or not self.members:
            env = (made := Made(partial(self._call, kwargs), evaluation)).env
            if made.is_untouched_loop() and not self._has_vector_wrappers():
                self._take_apart(env)
        if self.members:
            env = self.members[index]()
        if isinstance(env, gym.Env) and self.max_episode_steps and not opening.gives_tensors(env):
            return _with_time_limit(env, self.max_episode_steps)
        return env

    def _take_apart(self, vector: Any) -> None:
        self.members = list(vector.env_fns)
        self.members_want_processes = isinstance(vector, AsyncVectorEnv)
        vector.close()

    def _has_vector_wrappers(self) -> bool:
        makers = (make for _, make, _ in self._recipes())
        return any(isinstance(make, type) and issubclass(make, VectorWrapper) for make in makers)

    def _call(self, kwargs: dict[str, Any]) -> Any:
        if not callable(self.env):
            raise UserError(
                f"{self.argument} must be an id or a function that makes an environment, not "
                f"{self.env!r}: training and evaluation may each need their own. "
                f"Pass {self.argument}=lambda: MyEnv()."
            )
        try:
            inspect.signature(self.env).bind(**kwargs)
        except TypeError as error:
            raise UserError(f"{self.name} does not take these env_kwargs: {error}.") from None
        if self.reuses_one_instance is not None or isinstance(self.env, type):
            return self.env(**kwargs)
        # A second call would tell too, but a rig may not be opened twice.
        existing = gc.get_objects()
        env = self.env(**kwargs)
        self.reuses_one_instance = id(layers_of(env)[-1]) in map(id, existing)
        return env

    def _recipes(self) -> list[tuple[str, Any, dict[str, Any]]]:
        lists = {"env_wrappers": self.wrappers, "train_wrappers": self.train_wrappers}
        return [
            (argument, *import_recipe(entry, f"{argument}: an entry"))
            for argument, entries in lists.items()
            for entry in entries
        ]

    def wrap(self, env: Any) -> Any:
        """Apply ``env_wrappers`` and then ``train_wrappers``, the first one innermost."""
        for position, (argument, make, arguments) in enumerate(self._recipes()):
            name = f"{argument}: {getattr(make, '__name__', make)}"
            if isinstance(env, VectorEnv) and isinstance(make, type) and issubclass(make, gym.Env):
                raise UserError(
                    f"{name} wraps one environment, but this vector environment steps as one. See "
                    "gymnasium.wrappers.vector, or wrap each environment where it is made."
                )
            try:
                (signature := inspect.signature(make)).bind(env, **arguments)
            except TypeError as error:
                raise UserError(f"{name}: {error}.") from error
            if position == len(self.wrappers):
                RewardTap.on(env)  # the score is the true task's
            env = make(env, **_with_tuples(signature, arguments))
        return env


def _with_tuples(signature: inspect.Signature, arguments: dict[str, Any]) -> dict[str, Any]:
    """YAML has only lists, and some of Gymnasium's wrappers refuse one for a shape."""
    kinds = {name: str(one.annotation).lower() for name, one in signature.parameters.items()}
    tuples = {name for name, kind in kinds.items() if "tuple" in kind and "list" not in kind}
    return {
        name: tuple(value) if name in tuples and isinstance(value, list) else value
        for name, value in arguments.items()
    }


def _only_steps(env: Any) -> bool:
    is_known = isinstance(env, gym.Env | VectorEnv) or hasattr(env, "possible_agents")
    return hasattr(env, "step") and not is_known


def _takes(maker: Any, name: str) -> bool:
    if not callable(maker):
        return True
    parameters = inspect.signature(maker).parameters.values()
    return any(one.name == name or one.kind is one.VAR_KEYWORD for one in parameters)


def _unpickled(pickled: bytes) -> Task:
    fields, spec = cloudpickle.loads(pickled)
    if spec is not None:
        gym.registry.setdefault(spec.id, spec)
    return Task(**fields)


def _with_time_limit(env: gym.Env[Any, Any], steps: int) -> gym.Env[Any, Any]:
    """Replace the environment's own limit where it has one, as ``gym.make`` does."""
    if env.has_wrapper_attr("_max_episode_steps"):
        env.set_wrapper_attr("_max_episode_steps", steps)
        return env
    return gym.wrappers.TimeLimit(env, steps)
