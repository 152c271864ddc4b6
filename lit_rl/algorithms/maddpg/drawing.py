"""Who listens to whom, drawn over a team's frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lit_rl.evaluation.video import as_rgb
from lit_rl.support.messages import import_extra

COLOUR = (220, 60, 30)


def with_edges(frame: np.ndarray, env: Any, agents: Sequence[str], edges: np.ndarray) -> np.ndarray:
    """An arrow to each receiver from its senders. ``edges`` is [receiver, sender]."""
    pygame = import_extra("pygame", "video", "render")
    picture = pygame.surfarray.make_surface(as_rgb(frame).swapaxes(0, 1))
    size, places = np.array(picture.get_size()), _in_particle_world(env, agents)
    unit = max(1.0, size.min() / 300)
    if places is None:  # a diagram in the corner, clockwise from the top
        angles = 2 * np.pi * np.arange(len(agents)) / len(agents)
        points = size.min() * (0.15 + 0.11 * np.stack([np.sin(angles), -np.cos(angles)], 1))
        for point in points:
            pygame.draw.circle(picture, COLOUR, point, 3 * unit)
    else:
        points = size * places
    in_play = np.isin(agents, [str(agent) for agent in getattr(env, "agents", agents)])
    for receiver, sender in np.argwhere(edges & in_play & in_play[:, None]):
        start, end = points[sender], points[receiver]
        along = (end - start) / max(float(np.linalg.norm(end - start)), 1e-6)
        across, base = 3 * unit * np.array([-along[1], along[0]]), end - 8 * unit * along
        pygame.draw.line(picture, COLOUR, start, end, round(unit))
        pygame.draw.polygon(picture, COLOUR, [end, base + across, base - across])
    drawn: np.ndarray = pygame.surfarray.array3d(picture).swapaxes(0, 1)
    return drawn


def _in_particle_world(env: Any, agents: Sequence[str]) -> np.ndarray | None:
    """Where mpe2 draws them, as shares of the frame's width and height."""
    inner = getattr(env, "unwrapped", env)
    if not any(base.__module__.startswith("mpe2") for base in type(inner).__mro__):
        return None
    positions = {entity.name: entity.state.p_pos for entity in inner.world.entities}
    if not positions.keys() >= set(agents):  # a wrapper has renamed them
        return None
    reach = np.abs([entity.state.p_pos for entity in inner.world.entities]).max()
    places: np.ndarray = 0.5 + [0.45, -0.45] * np.array([positions[a] for a in agents]) / reach
    return places
