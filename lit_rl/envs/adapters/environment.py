"""What the rest of the library sees of an environment, whichever API it really has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lit_rl.envs.spaces.observations import View
from lit_rl.envs.state.layers import Layers
from lit_rl.support.messages import UserError, cannot_draw
from lit_rl.support.named_arrays import mask_of

LARGEST = float(np.finfo(np.float32).max)


class Spaces(ABC):
    """The arrays that one environment exchanges with the networks, and their translation."""

    obs_shape: Any
    """A shape, or one for each name, as the next is a type."""
    obs_dtype: Any
    view: View
    has_mask: bool
    action_shape: tuple[int, ...]
    action_dtype: np.dtype[Any]
    agents: tuple[str, ...] = ()
    """With agents, rewards and terminations have an axis for them."""
    frame_stack: int = 1
    """Above 1, an observation's first axis holds that many frames, the newest last."""

    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type["Spaces"]]] = {}

    def __init_subclass__(cls) -> None:
        Spaces._kinds.setdefault(cls.kind, cls)

    @staticmethod
    def restore(data: dict[str, Any]) -> "Spaces":
        return Spaces._kinds[data["kind"]].from_data(data)

    @classmethod
    @abstractmethod
    def from_data(cls, data: dict[str, Any]) -> Self: ...

    @abstractmethod
    def to_data(self) -> dict[str, Any]:
        """Plain data that includes ``kind``; equal for equal spaces."""

    def fits(self, data: dict[str, Any]) -> bool:
        """Whether ``data`` is of these spaces. A Discrete's integer type makes no difference."""
        return bool(_without_index_types(self.to_data()) == _without_index_types(data))

    def stands_in_for(self, other: "Spaces") -> bool:
        """Whether a model with these spaces can act, in its own units, where those are declared."""
        return False

    @abstractmethod
    def needs(self) -> set[str]:
        """What an algorithm must serve to learn here. See ``Algorithm.serves``."""

    @abstractmethod
    def encode(self, observation: Any, mask: Any = None) -> tuple[Any, bool]:
        """What the user gave ``predict`` as a batch of inputs, and whether it was a batch."""

    @abstractmethod
    def decode(self, actions: np.ndarray, observation: Any, batched: bool) -> Any:
        """A batch of outputs as what ``predict`` returns for that observation."""

    @abstractmethod
    def random_actions(
        self, generator: np.random.Generator, count: int, mask: Any = None
    ) -> np.ndarray: ...


def _without_index_types(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_index_types(v) for key, v in data.items() if key != "index_dtype"}
    return [_without_index_types(item) for item in data] if isinstance(data, list) else data


class Feedback(NamedTuple):
    obs: Any
    reward: Any
    """What the learner is given: a float, or one for each agent."""
    score: Any
    """What is logged. It differs from a reward that is clipped, normalised or shaped."""
    terminated: Any
    """Stops bootstrapping, also where the episode goes on (a lost life, one agent's end)."""
    done: bool
    """The episode is over, terminated or truncated, and needs a reset."""
    info: dict[str, Any]


class Environment(ABC):
    """An environment that takes and gives arrays in the networks' units."""

    spaces: Spaces
    time_limit: int | None = None
    size: int | None = None
    """For a vector environment, the length of every array's first axis."""
    info: Any = None
    """Of the latest reset."""
    clips_rewards = False
    reuses_one_instance = False
    """The user made it, and closes it."""
    overrule: Callable[[Any, Any], Any] | None = None
    """For teams and simulators: from observations and actions to those taken, in their own form."""

    def __init__(self, env: Any) -> None:
        self.env, self.layers = env, Layers(env)
        self.render_fps: float = (getattr(env, "metadata", None) or {}).get("render_fps") or 30.0
        self.ask_for_mask: Any = getattr(self.layers.owner_of("action_masks"), "action_masks", None)
        if not callable(self.ask_for_mask):
            self.ask_for_mask = None

    def reset(self, seed: int) -> Any:
        """Begin an episode, and return its first observation."""
        return self.read_reset(self.env.reset(seed=seed))

    def read_reset(self, result: Any) -> Any:
        """The first observation, from what the environment's own ``reset`` returned."""
        raise NotImplementedError

    @abstractmethod
    def step(self, action: np.ndarray) -> Feedback: ...

    def decode_together(self, actions: np.ndarray) -> Sequence[Any] | None:
        """Several instances' actions for ``step_decoded``, if they can be decoded at once."""
        return None

    def step_decoded(self, action: Any) -> Feedback:
        raise NotImplementedError

    def random_action(self, generator: np.random.Generator, obs: Any) -> np.ndarray:
        actions = self.spaces.random_actions(generator, self.size or 1, mask_of(obs))
        return actions if self.size else actions[0]

    def render(self) -> np.ndarray:
        """An RGB picture, [height, width, 3]."""
        try:
            return np.asarray(self.env.render())
        except NotImplementedError as error:
            raise cannot_draw("The environment") from error

    def close(self) -> None:
        if not self.reuses_one_instance and hasattr(self.env, "close"):
            self.env.close()


def require_finite(what: str, value: Any) -> None:
    """Also in float32, which the networks work in."""
    fits = np.isfinite(value) if value.dtype == np.float32 else np.abs(value) <= LARGEST
    if 0 in fits.tobytes():  # a quarter of the cost of all()
        raise UserError(
            f"The environment gave a NaN or infinite {what}, or one beyond float32's range. "
            "Fix it there, or in a wrapper."
        )
