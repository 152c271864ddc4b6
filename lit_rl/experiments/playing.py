"""``play``: a person against a policy, in the terminal."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from lit_rl.support.messages import UserError, did_you_mean, say
from lit_rl.support.named_arrays import MASK, mask_of, stack

LEAVING = ("q", "quit", "exit")
MARKS = "XO"


class Left(Exception):
    """The person has ended the game."""


def play_game(model: Any, side: str | None, seed: int, ask: Callable[[str], str] = input) -> None:
    """``side`` is an agent's name, or first or second."""
    if not getattr(spaces := model.spaces, "has_numbered_moves", False):
        raise UserError(
            "play is for turn-based games with Discrete moves. To watch any other policy, run "
            "validate with --model.render human."
        )
    names = dict(zip(("first", "second"), spaces.agents, strict=False))
    if (name := names.get(side or "first", side)) not in spaces.agents:
        known = [*names, *spaces.agents]
        raise UserError(
            f"--side must be one of {', '.join(known)}.{did_you_mean(str(name), known)}"
        )
    model.vet_stored_names()
    with closing(model.task.open(evaluation=True)) as environment:
        game = environment.layers.all[-1]
        if "ansi" in getattr(game, "metadata", {}).get("render_modes", ()):
            game.render_mode = "ansi"
        say(f"You are {name}. Type a move's number, or q to leave.")
        try:
            _play(model, environment, spaces.agents.index(name), seed, ask)
        except (Left, EOFError, KeyboardInterrupt):
            say("You left the game.")


def _play(model: Any, environment: Any, person: int, seed: int, ask: Callable[[str], str]) -> None:
    spaces, env = model.spaces, environment.env
    you, own = list(spaces.members.items())[person]
    obs, memory = environment.reset(seed), np.zeros((1, model.memory_size), np.float32)
    returns, start = np.zeros(len(spaces.agents)), int(own.actions.space.start)
    # Once a game is over it may refuse to be observed, so each move's board is kept.
    board = [env.observe(you)]
    environment.after_move = lambda: board.append(env.observe(you))
    while True:
        mover = list(spaces.members).index(env.agent_selection)
        (action,), memory = model.policy(stack([obs]), memory)
        if mover == person:
            mask = mask_of(obs)
            allowed = [
                i + start for i in range(own.actions.size) if mask is None or mask[person, i]
            ]
            say(_shown(env, board[-1], allowed, own.actions.size))
            action[person] = np.arange(action.shape[1]) == _move(allowed, ask) - start
        else:
            (move,) = spaces.decode(action[None], {env.agent_selection}, False).values()
            say(f"{spaces.agents[mover]} plays {move}.")
        step = environment.step(action)
        obs, returns = step.obs, returns + step.score
        if step.done:
            break
    lead = returns[person] - np.delete(returns, person).max()
    say(_shown(env, board[-1], [], own.actions.size))
    say("You win." if lead > 0 else "You lose." if lead < 0 else "A draw.")


def _move(allowed: list[int], ask: Callable[[str], str]) -> int:
    choices = {str(move): move for move in allowed}
    while (typed := ask("Your move: ").strip().lower()) not in choices:
        if typed in LEAVING:
            raise Left
        problem = "is not allowed now" if typed.isdecimal() else "is not a move's number"
        say(f"'{typed}' {problem}. Choose from {', '.join(choices)}.")
    return choices[typed]


def _shown(env: Any, observation: Any, allowed: list[int], options: int) -> str:
    """The game's own text if it has any, or else a board drawn from two planes of pieces."""
    moves = f"\nMoves: {', '.join(map(str, allowed))}" * bool(allowed)
    if getattr(env, "render_mode", None) == "ansi":
        return f"{env.render()}{moves}"
    if isinstance(observation, dict):
        parts = [part for key, part in observation.items() if key != MASK]
        observation = parts[0] if len(parts) == 1 else parts
    planes: Any = observation if isinstance(observation, np.ndarray) else np.zeros(0)
    if planes.ndim != 3 or planes.shape[2] != len(MARKS):
        return f"You see: {observation}{moves}"
    cells = np.where(planes[..., 0], MARKS[0], np.where(planes[..., 1], MARKS[1], ".")).astype(
        object
    )
    if options - cells.size in (0, 1):  # a move names a cell, or passes
        free = [one for one in allowed if one < cells.size]
        cells.flat[free] = free
    rows = [*cells, *[range(options)] * (options == cells.shape[1])]
    width = len(str(options - 1)) + 1
    lines = ("".join(f"{cell:>{width}}" for cell in row) for row in rows)
    return "\n".join(["", *lines]) + f"\nYours are {MARKS[0]}.{moves}"
