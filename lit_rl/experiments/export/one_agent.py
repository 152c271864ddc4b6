"""One agent of a team, in the shape of a model of its own."""

from typing import Any

from torch import Tensor, nn

from lit_rl.support.messages import UserError, did_you_mean
from lit_rl.support.named_arrays import ACTING, arrays_of


class OneAgent(nn.Module):
    """Has what an export needs of an algorithm."""

    def __init__(self, model: Any, agent: str) -> None:
        super().__init__()
        agents = model.spaces.agents
        if not hasattr(model, "act_alone"):
            raise UserError(f"--agent is for MAPPO, and this is a {type(model).__name__}.")
        if agent not in agents:
            raise UserError(
                f"--agent must be one of {', '.join(agents)}.{did_you_mean(agent, agents)}"
            )
        self.model, self.index, self.hparams = model, agents.index(agent), model.hparams
        self.agent, self.spaces = list(model.spaces.members.items())[self.index]
        self.memory_size = model.memory_size // len(agents)

    def forward(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        rows, team = arrays_of(obs)[0].shape[0], self.model.spaces
        joined = team.joined({self.index: obs}, {self.index: ACTING}, rows)
        action, memory = self.model.act_alone(self.index, joined, memory)
        own = action[:, : (self.spaces.action_shape or (self.spaces.actions.size,))[0]]
        return own.argmax(-1) if team.discrete[self.index] else own, memory

    def predict_numbers(self, observation: Any, state: Any, action_masks: Any) -> tuple[Any, Any]:
        """Through the whole team's ``predict``, so that the check compares two ways."""
        size, count = self.memory_size, len(self.model.spaces.agents)
        masks = None if action_masks is None else {self.agent: action_masks}
        states = None if state is None else state[:, None].repeat(count, 1)
        action, states = self.model.predict({self.agent: observation}, states, action_masks=masks)
        own = None if states is None else states[:, self.index * size : (self.index + 1) * size]
        return action[self.agent], own
