"""Goal environments: where the goals lie in an observation, and what another goal would pay."""

from typing import Any

import numpy as np
from gymnasium import spaces

from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.goals.methods import REWARD, TERMINATED, GoalMethods
from lit_rl.envs.spaces.info_columns import EVERY_KEY, WatchedInfo, from_columns
from lit_rl.envs.state.layers import Layers
from lit_rl.support.messages import UserError

GOALS = ("achieved_goal", "desired_goal")
TOLERANCE = 1e-4
"""Relative, between a reward that was paid and the one that is worked out again."""


class Goals:
    """The methods that take ``layers`` run where the environments live.

    They take transitions as the replay holds them: the vectors ``before`` and ``after`` each
    step, and the columns of its ``info``, if any are kept.
    """

    def __init__(self, own: Any) -> None:
        columns = own.observations.columns if isinstance(own, AgentSpaces) else ()
        found = {leaf.keys: (leaf.space, where) for leaf, where in columns}
        achieved, desired = (found.get((name,)) for name in GOALS)
        kinds = spaces.Box | spaces.MultiBinary
        if not (achieved and desired and isinstance(achieved[0], kinds)) or (
            achieved[0].shape != desired[0].shape
        ):
            raise UserError(
                "her needs a Dict observation whose achieved_goal and desired_goal are vectors of "
                f"one shape, and no images. The environment has {own}."
            )
        self.space, self.achieved, self.desired = achieved[0], achieved[1], desired[1]
        self.info_shapes = own.view.info_shapes

    def swapped(self, vectors: np.ndarray) -> np.ndarray:
        result = vectors.copy()
        result[:, self.achieved] = vectors[:, self.desired]
        result[:, self.desired] = vectors[:, self.achieved]
        return result

    def relabel(
        self,
        layers: Layers,
        after: np.ndarray,
        info: np.ndarray | None,
        terminated: np.ndarray,
        goals: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and terminations under other goals.

        An ending that the true goal did not cause, such as a fall, stays.
        """
        methods, infos = GoalMethods(layers), self.infos(len(after), info, {})
        reward = self.ask(methods, REWARD, after, goals, infos)
        if TERMINATED not in methods.owners:
            return reward, terminated
        ended = self.ask(methods, TERMINATED, after, goals, infos) > 0
        if len(rows := (terminated & ~ended).nonzero()[0]):
            own = after[rows]
            ended[rows] = self.ask(methods, TERMINATED, own, own[:, self.desired], infos[rows]) == 0
        return reward, ended

    def verify(
        self,
        layers: Layers,
        before: np.ndarray,
        after: np.ndarray,
        info: np.ndarray | None,
        reward: np.ndarray,
        terminated: np.ndarray,
    ) -> None:
        """Refuse to go on unless the true goal gives back what happened."""
        methods = GoalMethods(layers)
        asked: dict[str, None] = {}
        infos = self.infos(len(after), info, asked)
        slack = TOLERANCE * np.abs(reward)
        # An episode may end for other reasons, but must end where the goal is reached.
        ranges = {REWARD: (reward - slack, reward + slack), TERMINATED: (0 * reward, terminated)}
        for name in methods.owners:
            (low, high), goals = ranges[name], self._true_goals(before, after)
            least = most = given = self.ask(methods, name, after, next(goals), infos)
            while len(wrong := ((most < low) | (least > high) | np.isnan(given)).nonzero()[0]):
                if (other := next(goals, None)) is None:
                    happened = reward[wrong[0]] if name == REWARD else None
                    raise self._mismatch(methods, name, given[wrong[0]], happened, asked)
                values = self.ask(methods, name, after, other, infos)
                least, most = np.minimum(least, values), np.maximum(most, values)

    def _true_goals(self, before: np.ndarray, after: np.ndarray) -> Any:
        """The goal; a hair nearer and further, as float32 has rounded it; and the one before."""
        achieved, desired = after[:, self.achieved], after[:, self.desired]
        yield desired
        if np.dtype(self.space.dtype).kind == "f":
            size = np.maximum(np.abs(achieved), np.abs(desired))
            hair = 4 * np.spacing(size) * np.where(desired < achieved, -1, 1)
            yield from (desired + hair, desired - hair)
        yield before[:, self.desired]

    def _mismatch(
        self, methods: GoalMethods, name: str, given: float, paid: Any, asked: dict[str, None]
    ) -> UserError:
        fact = f"gives {given:.4g} for a step that paid {paid:.4g}" if name == REWARD else ""
        causes = ["It must follow from its three arguments alone, in every environment alike."]
        if wrappers := methods.wrappers_around(name):
            causes.append(
                f"If a wrapper ({', '.join(wrappers)}) changes that, give the wrapper a {name} "
                "of its own. In place of NormalizeReward, use normalize_reward."
            )
        return UserError(
            f"her: with the true goal, {name} {fact or 'ends an episode that went on'}, so other "
            f"goals would be judged wrongly. {' '.join(causes)}{self._about_unkept(asked)}"
        )

    def _about_unkept(self, asked: dict[str, None]) -> str:
        unkept = [key for key in asked if key not in (*self.info_shapes, EVERY_KEY)]
        return (
            f" It reads info['{unkept[0]}'], which is not kept. Start again with her.info_keys: "
            f"{[*self.info_shapes, *unkept]}."
            if unkept
            else " If it goes through the whole info, list the entries in her.info_keys."
        )

    def infos(self, count: int, info: np.ndarray | None, asked: dict[str, None]) -> np.ndarray:
        """An array of dicts, as ``compute_reward`` takes for a batch."""
        if info is None or not self.info_shapes:
            return np.full(count, WatchedInfo({}, asked), object)
        return np.array([WatchedInfo(one, asked) for one in from_columns(info, self.info_shapes)])

    def ask(
        self,
        methods: GoalMethods,
        name: str,
        after: np.ndarray,
        goals: Any,
        infos: np.ndarray,
        is_trial: bool = False,
    ) -> np.ndarray:
        """A method's values for what was achieved ``after`` each step, and these goals."""
        achieved, desired = (
            rows.reshape(-1, *self.space.shape).astype(self.space.dtype)
            for rows in (after[:, self.achieved], goals)
        )
        try:
            return methods.call(name, achieved, desired, infos, one_by_one=is_trial or any(infos))
        except KeyError as error:
            if not any(key in infos[0].asked for key in error.args):
                raise
            raise UserError(
                f"her: {name} needs info[{error}], which a step did not give or is not kept. "
                "Read it with get, and list it in her.info_keys."
            ) from None
