"""Experience as a dataset that Lightning iterates."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from torch.utils.data import DataLoader, IterableDataset

from lit_rl.envs.batch.episodes import Episode
from lit_rl.experience.replay.storage import Replay


class Round:
    """Some collection and the updates it earns: one item of the stream, one ``training_step``.

    Not a dataclass or tuple, which Lightning would search for tensors at every step.
    """

    def __init__(self, steps: int, episodes: list[Episode], batches: Iterable[Any]) -> None:
        self.steps, self.episodes, self.batches = steps, episodes, batches
        self.is_learned = False


class Experience(Protocol):
    """The environments and what is kept of them. Either ``begin`` or load a state, then iterate."""

    replay: Replay | None = None
    """Saved in side files, and restored before ``load_state_dict``."""

    @property
    def steps_per_round(self) -> int: ...

    def rounds_until_resize(self) -> int | None:
        """After how many rounds ``steps_per_round`` may change, if ever."""
        return None

    def begin(self) -> None:
        return None

    def next_round(self) -> Round:
        """Collect, and add the steps taken to the run's progress."""

    def rewind(self) -> bool:
        """After an error in ``next_round``: if it was an environment's, make the state whole.

        Returns whether it was. The state can then be saved, and a resume tries the step again.
        """
        return False

    def restart(self, envs: list[int]) -> None:
        """Close as truncated the episodes that these environments have left."""
        return None

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None:
        return None


class ExperienceStream(IterableDataset[Round]):
    """An exact number of rounds: without a length, Lightning would collect one ahead."""

    def __init__(self, next_round: Callable[[], Round], rounds: int) -> None:
        self.next_round, self.rounds = next_round, rounds

    def __len__(self) -> int:
        return self.rounds

    def __iter__(self) -> Iterator[Round]:
        for _ in range(self.rounds):
            yield self.next_round()


class _DirectLoader(DataLoader[Any]):
    def __iter__(self) -> Any:
        """The usual iterator takes 0.1 ms an item, and draws from torch's global generator."""
        return iter(self.dataset)


def loader_over(dataset: Any) -> DataLoader[Any]:
    return _DirectLoader(dataset, batch_size=None)
