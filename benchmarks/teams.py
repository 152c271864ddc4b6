"""Teams and games, with only the task and the budget given.

    python benchmarks/teams.py CASE [--seeds 0 1 2] [--root logs/teams]

It prints a row for each seed: the processor seconds of training on one thread, and the score.
"""

import argparse
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import lit_rl

from offline import quiet, trained

EPISODES = 200
THREES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
EMPTY = -1
TIE_BREAKS = np.random.default_rng(0)


def scores(best: Path, **arguments: Any) -> dict[str, float]:
    model = lit_rl.load(best, eval_episodes=EPISODES, **arguments)
    return dict(quiet(best.parent, logger=False).test(model, verbose=False)[0])


def mean_return(best: Path) -> str:
    return f"{scores(best)['test/return']:.3g}"


def food_found(best: Path) -> str:
    """By both agents together, as the task's papers count it."""
    greedy, sampled = (2 * scores(best, eval_deterministic=d)["test/return"] for d in (True, False))
    return f"{greedy:.3f}, and {sampled:.3f} with sampled actions"


def lines_lost(best: Path) -> str:
    """Against every sequence of the opponent's moves, on each side."""
    model = lit_rl.load(best)

    def lost_and_all(board: np.ndarray, mover: int, side: int) -> np.ndarray:
        if any((board[[*line]] == 1 - mover).all() for line in THREES):
            return np.array([mover == side, 1])
        if not len(moves := np.flatnonzero(board == EMPTY)):
            return np.array([0, 1])
        if mover == side:
            planes = np.stack([board == side, board == 1 - side], 1).reshape(3, 3, 2)
            seen = {"observation": planes.astype("i1"), "action_mask": (board < 0).astype("i1")}
            (move,) = model.predict({model.spaces.agents[side]: seen})[0].values()
            moves = np.array([move])
        boards = (np.where(np.arange(9) == move, mover, board) for move in moves)
        total: np.ndarray = np.sum([lost_and_all(one, 1 - mover, side) for one in boards], 0)
        return total

    counts = (lost_and_all(np.full(9, EMPTY), 0, side) for side in (0, 1))
    return " and ".join(f"{lost} of {lines}" for lost, lines in counts) + " lines lost"


def _has_four(pieces: np.ndarray) -> bool:
    rows = np.pad(pieces, ((0, 0), (0, 1)))  # so that no line runs on into the next row
    bits = sum(1 << int(cell) for cell in np.flatnonzero(rows))
    return any(bits & bits >> s & bits >> 2 * s & bits >> 3 * s for s in (1, 7, 8, 9))


def _dropped(own: np.ndarray, other: np.ndarray) -> dict[int, np.ndarray]:
    """The mover's pieces after each allowed move."""
    after = {}
    for column, height in enumerate((own | other).sum(0)):
        if height < len(own):
            after[column] = own.copy()
            after[column][-1 - height, column] = True
    return after


def two_ahead(observation: Any) -> int:
    """It wins if it can, avoids a move after which it can be beaten, and else moves at random."""
    own, other = np.moveaxis(observation["observation"].astype(bool), 2, 0)
    worth = {
        move: 1 if _has_four(mine) else -any(map(_has_four, _dropped(other, mine).values()))
        for move, mine in _dropped(own, other).items()
    }
    return int(TIE_BREAKS.choice([move for move in worth if worth[move] == max(worth.values())]))


def win_rates(best: Path) -> str:
    rates = (scores(best, baseline=rule)["test/win_rate"] for rule in (None, two_ahead))
    return "wins {:.1%} against random play and {:.1%} against two_ahead".format(*rates)


CASES: dict[str, tuple[dict[str, Any], Callable[[Path], str]]] = {
    "noughts": ({"env": "pettingzoo.classic.tictactoe_v3", "total_steps": 300_000}, lines_lost),
    "four": ({"env": "pettingzoo.classic.connect_four_v3", "total_steps": 2_000_000}, win_rates),
    "spread": ({"env": "mpe2.simple_spread_v4", "total_steps": 700_000}, mean_return),
    "forage": (
        {"env": "lbforaging:Foraging-2s-8x8-2p-2f-v3", "recurrent": True, "total_steps": 500_000},
        food_found,
    ),
    "navigation": (
        {
            "env": "vmas/navigation",
            "env_kwargs": {"n_agents": 3, "shared_rew": False},  # as BenchMARL has it
            "total_steps": 120_000,
        },
        mean_return,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--root", type=Path, default=Path("logs/teams"))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    arguments, score = CASES[options.case]
    for seed in options.seeds:
        began = time.process_time()
        model = trained(lit_rl.auto, seed, options.root, **arguments)
        seconds, best = time.process_time() - began, model.run_dir / "checkpoints/best.ckpt"
        print(f"| {options.case} | {seed} | {seconds:.0f} s | {score(best)} |", flush=True)


if __name__ == "__main__":
    main()
