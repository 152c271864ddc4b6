"""The relational actor's edges: which stay, and their pictures in an evaluation."""

import numpy as np
import pytest
import torch
from mpe2 import simple_spread_v4

from lit_rl import MADDPG
from lit_rl.algorithms.maddpg.actors import RelationalActor
from lit_rl.algorithms.maddpg.drawing import COLOUR, with_edges
from lit_rl.envs.examples import whispers
from lit_rl.evaluation.video import VideoFile
from lit_rl.settings.presets import read_preset
from tests.families import FAMILIES
from tests.support import fit, seeded, trainer

ONE_EDGE = np.array([[0, 0, 1], [0, 0, 0], [0, 0, 0]], bool)  # to agent 0, from agent 2


def painted(frame):
    """Rows and columns."""
    return np.argwhere((frame == COLOUR).all(-1))


def test_the_edges_are_those_that_the_step_used():
    actor = RelationalActor([0] * 3, 4, [4], 2, encoder_size=8, message_size=4)
    actor.edge_logits.bias.data.zero_()
    own, heard = torch.randn(20, 3, 5), torch.ones(20, 3, 2, 1)
    logits, state = actor.infer_edges(own, heard, torch.randn(20, actor.state_size))
    edges, others = actor.edges(state), ~torch.eye(3, dtype=torch.bool)
    assert torch.equal(edges[:, others], logits.argmax(-1).flatten(1) == 1)
    assert edges[:, others].any() and not edges[:, ~others].any()


@pytest.mark.slow
@pytest.mark.parametrize("cost", [0.0, 0.1])
def test_a_cost_leaves_only_the_edge_whose_message_matters(cost):
    _, arguments = read_preset("maddpg/whispers")
    arguments["relational"]["edge_cost"] = cost
    model = fit(seeded(MADDPG, **arguments | {"total_steps": 8_000, "eval_every": 0}))
    env = whispers.parallel_env()
    states = [model.predict(env.reset(seed=seed)[0])[1] for seed in range(50)]
    states = torch.as_tensor(np.stack(states)).flatten(1)[:, : model.actor.state_size]
    used = model.actor.edges(states).float().mean(0)
    assert model.progress.evaluation["eval/return"] > -0.3 and used[0, 1] > 0.9
    assert (used.sum() - used[0, 1] < 0.1) == bool(cost)


def test_an_arrow_joins_two_particles_and_points_at_the_receiver():
    env = simple_spread_v4.parallel_env(render_mode="rgb_array")
    env.reset(seed=0)
    for agent, place in zip(
        env.unwrapped.world.agents, [(1, 0.5), (0, -1), (-1, 0.5)], strict=True
    ):
        agent.state.p_pos = np.array(place)
    frame = env.render()
    pixels = painted(with_edges(frame, env, env.possible_agents, ONE_EDGE))
    ends = [pixels[pixels[:, 1].argmin()], pixels[pixels[:, 1].argmax()]]
    assert all((frame[tuple(end)] != 255).any() for end in ends)  # on the agents themselves
    rows, columns = (pixels / frame.shape[:2]).T
    assert (columns.min(), columns.max(), rows.mean()) == pytest.approx(
        (0.05, 0.95, 0.275), abs=0.01
    )
    assert (columns > 0.9).sum() > (columns < 0.1).sum()


def test_any_other_team_gets_a_diagram_in_the_corner():
    frame = np.zeros((200, 300, 3), np.uint8)
    none, one = (
        painted(with_edges(frame, None, [*"abc"], e)) for e in (ONE_EDGE & False, ONE_EDGE)
    )
    assert len(one) > len(none) > 0 and one.max() < 60


@pytest.mark.parametrize("logit, is_drawn", [(99.0, True), (-99.0, False)])
def test_they_reach_the_video(logit, is_drawn, monkeypatch):
    frames = []
    monkeypatch.setattr(VideoFile, "show", lambda self, frame: frames.append(len(painted(frame))))
    model = seeded(MADDPG, **{**FAMILIES[MADDPG], "max_episode_steps": 3}, render="gif")
    model.actor.edge_logits.bias.data[1] = logit
    trainer().validate(model, verbose=False)
    assert [count > 0 for count in frames] == [False, is_drawn, is_drawn]
