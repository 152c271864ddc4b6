"""A simulator's episodes and faults, kept on its device and read only now and then."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lit_rl.envs.adapters.environment import Feedback
from lit_rl.envs.batch.episodes import Episode
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import arrays_of

FAULTS = ("action", "observation", "reward")
NO_FAULT = 2**62


class SimulatorFault(UserError):
    """It may be found some steps late, when the losses are spoilt too."""


class Ledger:
    def __init__(
        self, size: int, agents: Sequence[str], info_keys: Sequence[str], device: Any
    ) -> None:
        self.agents, self.info_keys = agents, info_keys
        self.totals = torch.zeros(size, 1 + (len(agents) or 1), device=device)
        """Of each episode so far: its length, and its score or each agent's."""
        self.is_whole = torch.ones(size, dtype=torch.bool, device=device)
        """Whether it was seen from its start."""
        self.fault = torch.full((size,), NO_FAULT, device=device)
        """Each environment's first: its step times the number of ``FAULTS``, plus its kind."""
        self.unread: list[Tensor] = []
        """For each step, [env, column]: whether an episode ended, its totals, and its infos."""

    def note(self, action: Tensor, step: Feedback, obs: Any, steps_before: int) -> None:
        done: Any = step.done
        ones = torch.ones_like(self.totals[:, :1])
        self.totals = self.totals + torch.cat([ones, step.score.view(len(ones), -1)], 1)
        infos = [self._column(step.info, key) for key in self.info_keys]
        self.unread.append(torch.cat([(done & self.is_whole)[:, None], self.totals, *infos], 1))
        self.totals = torch.where(done[:, None], 0.0, self.totals)
        self.is_whole = self.is_whole | done
        given = [action], [*arrays_of(step.obs), *arrays_of(obs)], [step.reward]
        for kind, parts in enumerate(given):
            sums = [one.reshape(len(ones), -1).sum(1) for one in parts if one.is_floating_point()]
            if sums:  # a sum is finite only if all its terms are
                code = self.fault.clamp(max=steps_before * len(FAULTS) + kind)
                self.fault = torch.where(torch.stack(sums).isfinite().all(0), self.fault, code)

    def _column(self, info: Any, key: str) -> Tensor:
        if (value := info.get(key)) is None:
            return torch.full_like(self.totals[:, :1], torch.nan)
        if not (isinstance(value, Tensor) and value.numel() == len(self.totals)):
            raise UserError(
                f"log_info_keys: info['{key}'] must be a tensor with a number for each environment."
            )
        return value.reshape(-1, 1).float()

    def check(self) -> None:
        if (code := int(self.fault.min())) == NO_FAULT:
            return
        (step, kind), index = divmod(code, len(FAULTS)), int(self.fault.argmin())
        if FAULTS[kind] == "action":
            raise UserError(
                f"Training diverged: the policy's action is NaN or infinite at step {step}. The "
                "last checkpoint is from before that. Try a lower learning rate, or normalize_obs."
            )
        raise SimulatorFault(
            f"At step {step + index + 1}: environment {index} of the simulator gave a NaN or "
            f"infinite {FAULTS[kind]}. Fix it there, or end and reset such an environment."
        )

    def read(self) -> list[tuple[int, Episode]]:
        """The episodes that have ended since the last reading, each with its environment."""
        self.check()
        rows, self.unread = self.unread, []
        if not rows:
            return []
        table = torch.stack(rows)
        times, envs = table[..., 0].nonzero().unbind(1)
        return list(
            zip(envs.tolist(), map(self._episode, table[times, envs].tolist()), strict=True)
        )

    def unfinished(self, index: int) -> Episode:
        return self._episode(
            [0.0, *self.totals[index].tolist(), *[torch.nan] * len(self.info_keys)]
        )

    def _episode(self, row: list[float]) -> Episode:
        _, length, *values = row
        scores, infos = values[: len(self.agents) or 1], values[len(self.agents) or 1 :]
        details = dict(zip((f"return/{agent}" for agent in self.agents), scores, strict=False))
        details.update(zip(self.info_keys, infos, strict=True))
        return Episode(sum(scores) / len(scores), int(length), details)

    def state_dict(self) -> dict[str, Any]:
        return {"totals": self.totals, "is_whole": self.is_whole, "unread": list(self.unread)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.totals, self.is_whole = state["totals"], state["is_whole"]
        columns = 1 + self.totals.shape[1] + len(self.info_keys)  # a resume may log other keys
        self.unread = [rows for rows in state["unread"] if rows.shape[1] == columns]
