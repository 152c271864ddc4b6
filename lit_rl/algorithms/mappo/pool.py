"""``self_play``: earlier policies, and who plays whom."""

import copy

import torch
from torch import Tensor, nn

from lit_rl.algorithms.mappo.settings import SelfPlay
from lit_rl.algorithms.mappo.squads import Team

MATCH_SIZE = 2
"""The columns of training's memory that hold a game's opponent, and the side that it plays."""
NOT_DRAWN, LATEST, FIRST_SLOT = 0, 1, 2
EMPTY = -1.0


class Pool(nn.Module):
    """It always keeps the first and the newest, and those between as evenly spaced as it can."""

    numbers: Tensor
    """Which addition each slot holds."""
    sides: Tensor

    def __init__(self, team: Team, sides: list[int], settings: SelfPlay) -> None:
        super().__init__()
        self.latest_share, size = settings.latest_share, settings.pool_size
        self.members = nn.ModuleList(copy.deepcopy(team).requires_grad_(False) for _ in range(size))
        self.register_buffer("numbers", torch.tensor([0.0] + [EMPTY] * (size - 1)))
        self.register_buffer("sides", torch.tensor(sides).float(), persistent=False)

    def by_age(self) -> dict[int, int]:
        """From the number of each addition that is kept to its slot, the oldest first."""
        numbers = enumerate(map(round, self.numbers.tolist()))
        return dict(sorted((number, slot) for slot, number in numbers if number != EMPTY))

    def add(self, team: Team) -> None:
        slots = self.by_age()
        numbers, slot = [*slots, max(slots) + 1], len(slots)
        if slot == len(self.members):
            gaps = {numbers[i]: numbers[i + 1] - numbers[i - 1] for i in range(1, slot)}
            slot = slots[min(gaps, key=gaps.__getitem__)]
        self.members[slot].load_state_dict(team.state_dict())
        self.numbers[slot] = numbers[-1]

    def drawn(self, match: Tensor) -> Tensor:
        """The games under way, [env, 2], with a new draw wherever one begins."""
        chance, slot, side = torch.rand(3, len(match))
        earlier = FIRST_SLOT + (slot * len(self.by_age())).floor()
        new = torch.stack(
            [torch.where(chance < self.latest_share, LATEST, earlier), side.round()], 1
        )
        return torch.where(match[:, :1] == NOT_DRAWN, new, match)

    def is_frozen(self, match: Tensor) -> Tensor:
        """From [..., 2] to [..., agent]: whose moves are an earlier policy's."""
        return (match[..., :1] >= FIRST_SLOT) & (match[..., 1:] == self.sides.to(match.device))
