"""What every source of logged experience offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.spaces.observations import View
from lit_rl.experience.logs.steps import Steps
from lit_rl.support.messages import UserError


class Log(ABC):
    has_rewards, has_masks = True, False

    def __init__(self, name: str) -> None:
        self.name = name
        self.roles: dict[str, list[str]] = {}
        """A table's columns, by their role."""
        self.remarks: list[str] = []
        self.clipped = 0
        """Of the actions in the latest ``steps``, those that lay outside the bounds."""

    @abstractmethod
    def own_spaces(self, view: View) -> AgentSpaces: ...

    def steps(self, spaces: AgentSpaces) -> Steps:
        """As a model with these spaces takes them."""
        with naming(self.name):
            return self._steps(spaces)

    @abstractmethod
    def _steps(self, spaces: AgentSpaces) -> Steps: ...


@contextmanager
def naming(name: str) -> Iterator[None]:
    """A refusal inside says which log it is about."""
    try:
        yield
    except UserError as error:
        if name in str(error):
            raise
        raise UserError(f"{name}: {error}") from None
