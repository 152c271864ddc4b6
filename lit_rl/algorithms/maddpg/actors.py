"""Policies of a whole team. Observations and outputs are [batch, agent, ...].

``present`` [batch, agent, 1] is 1 for the agents in play, and ``state`` is [batch, state_size].
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from lit_rl.algorithms.maddpg.gumbel import one_hot_choice
from lit_rl.networks.activations import Activation, MakeActivation
from lit_rl.networks.layers import in_float32
from lit_rl.networks.mlp import MLP, Trunk


class SeparateActors(nn.Module):
    """Each agent's own network on its own observation (Lowe et al. 2017)."""

    state_size = summary_size = 0

    def __init__(
        self,
        agents: int,
        obs_size: int,
        hidden_sizes: Sequence[int],
        outputs: int,
        activation: MakeActivation = Activation,
    ) -> None:
        super().__init__()
        self.net = MLP(obs_size, hidden_sizes, outputs, members=agents, activation=activation)

    def forward(
        self, obs: Tensor, present: Tensor, state: Tensor, sample: bool
    ) -> tuple[Tensor, Tensor]:
        return self.net(obs.transpose(0, 1)).transpose(0, 1), state

    def summary(self, state: Tensor) -> Tensor:
        return state


class PairLayer(nn.Module):
    """A linear layer on [receiver, sender] for each ordered pair: to [batch, agent, other, out].

    Its two halves are applied to the agents and then added, which spares a product for each pair.
    """

    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__()
        self.receiver = nn.Linear(in_size, out_size)
        self.sender = nn.Linear(in_size, out_size, bias=False)

    def forward(self, agents: Tensor, senders: Tensor) -> Tensor:
        pairs: Tensor = self.receiver(agents).unsqueeze(2) + of_senders(
            self.sender(agents), senders
        )
        return pairs


def of_senders(values: Tensor, senders: Tensor) -> Tensor:
    return values.index_select(1, senders.flatten()).unflatten(1, senders.shape)


class RelationalActor(nn.Module):
    """One policy for all, which infers who listens to whom (after Graber and Schwing 2020)."""

    senders: Tensor
    kinds: Tensor

    def __init__(
        self,
        kinds: Sequence[int],
        obs_size: int,
        hidden_sizes: Sequence[int],
        outputs: int,
        *,
        encoder_size: int,
        message_size: int,
        critics_see_memory: bool = True,
        edge_cost: float = 0.0,
        activation: MakeActivation = Activation,
    ) -> None:
        super().__init__()
        agents, width = len(kinds), encoder_size
        others = torch.arange(agents).expand(agents, -1)[~torch.eye(agents, dtype=torch.bool)]
        # Floats, since weight averaging averages buffers too, and would cut 0.9999 down to 0.
        self.register_buffer("senders", others.view(agents, agents - 1).float(), persistent=False)
        self.register_buffer("kinds", torch.eye(max(kinds) + 1)[list(kinds)], persistent=False)
        self.width, inputs = width, obs_size + max(kinds) + 1
        self.edge_cost = edge_cost
        self.state_size = 2 * len(others) * width
        self.summary_size = agents * width * critics_see_memory

        trunk = partial(Trunk, activation=activation)
        self.after_pair, self.after_pair_again = activation(width), activation(width)
        self.after_message = activation(message_size)
        self.embed = trunk(inputs, [width])
        self.pair, self.pair_out = PairLayer(width, width), trunk(width, [width])
        self.gather = trunk(width, [width])
        self.pair_again, self.skip = PairLayer(width, width), nn.Linear(width, width, bias=False)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # torch's default lets little reach the LSTM
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        self.lstm = nn.LSTMCell(width, width)
        self.edge_logits = nn.Linear(width, 2)
        self.message, self.message_out = (
            PairLayer(inputs, message_size),
            trunk(message_size, [message_size]),
        )
        self.policy = MLP(inputs + message_size, hidden_sizes, outputs, activation=activation)

    def forward(
        self, obs: Tensor, present: Tensor, state: Tensor, sample: bool
    ) -> tuple[Tensor, Tensor]:
        own = torch.cat([obs, self.kinds.expand(obs.shape[0], -1, -1)], -1)
        senders = self.senders.round().long()
        heard = of_senders(present, senders)
        logits, state = self.infer_edges(own, heard, state)
        edge = one_hot_choice(logits, sample)[..., 1:] * heard  # the first type is no edge
        messages = self.message_out(self.after_message(self.message(own, senders)))
        return self.policy(torch.cat([own, (edge * messages).sum(2)], -1)), state

    def infer_edges(self, own: Tensor, heard: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the two edge types, [batch, agent, other, 2], and the next state."""
        senders = self.senders.round().long()
        pairs = self.pair_out(self.after_pair(self.pair(self.embed(own), senders)))
        agents = self.gather((pairs * heard).sum(2) / heard.sum(2).clamp(min=1))
        pairs = self.after_pair_again(self.pair_again(agents, senders) + self.skip(pairs))
        before = tuple(half.reshape(-1, self.width) for half in state.tensor_split(2, 1))
        hidden, cell = (half.view(pairs.shape) for half in self.lstm(pairs.flatten(0, 2), before))
        after = torch.cat([hidden.flatten(1), cell.flatten(1)], 1).float()
        return in_float32(self.edge_logits, hidden), after

    def edges(self, state: Tensor) -> Tensor:
        """The likeliest ones of the step that led to this state, [batch, receiver, sender]."""
        chosen = self.edge_logits(self._hidden(state)).argmax(-1).bool()
        senders = self.senders.round().long().expand_as(chosen)
        return chosen.new_zeros(*chosen.shape[:2], len(self.senders)).scatter(2, senders, chosen)

    def edge_means(self, state: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The means, over the pairs in play, of an edge's probability and of its squared logits.

        They are those of the step that led to this state.
        """
        logits = in_float32(self.edge_logits, self._hidden(state))
        in_play = present.unsqueeze(2) * of_senders(present, self.senders.round().long())
        share = in_play / in_play.sum().clamp(min=1)
        squared = logits.square().mean(-1, keepdim=True)
        return (share * logits.softmax(-1)[..., 1:]).sum(), (share * squared).sum()

    def summary(self, state: Tensor) -> Tensor:
        """What each agent remembers: its pairs' mean LSTM output, [batch, agent * width]."""
        if not self.summary_size:
            return state[:, :0]
        return self._hidden(state).sum(2).flatten(1) / max(1, self.senders.shape[1])

    def _hidden(self, state: Tensor) -> Tensor:
        """The LSTM's outputs, [batch, agent, other, width]."""
        return state[:, : self.state_size // 2].unflatten(1, (*self.senders.shape, self.width))
