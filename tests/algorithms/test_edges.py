"""The relational actor's edges: which stay, and their pictures in an evaluation."""

import numpy as np
import pytest
import torch
from mpe2 import simple_spread_v4

from benchmarks.kept_edges import edge_use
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


def test_the_means_of_the_edges_count_only_the_pairs_in_play():
    actor = RelationalActor([0] * 3, 4, [4], 2, encoder_size=1, message_size=4)
    actor.edge_logits.weight.data = torch.tensor([[0.0], [1.0]])
    actor.edge_logits.bias.data.zero_()
    # The pairs are 0←1, 0←2, 1←0, 1←2, 2←0, 2←1, and agent 2 is away. Odds of 3 and of 1 remain.
    state = torch.tensor([[np.log(3), 9, 0, 9, 9, 9] + [5] * 6], dtype=torch.float32)
    chance, squared = actor.edge_means(state, torch.tensor([[[1.0], [1.0], [0.0]]]))
    assert chance.item() == pytest.approx((0.75 + 0.5) / 2)
    assert squared.item() == pytest.approx(np.log(3) ** 2 / 4)


def test_an_edge_that_is_surely_off_is_still_pulled_back():
    _, arguments = read_preset("maddpg/whispers")
    model = seeded(MADDPG, **arguments | {"total_steps": 200, "learning_starts": 64})
    model.actor.edge_logits.bias.data = torch.tensor([50.0, -50.0])
    off, on = fit(model).actor.edge_logits.bias.tolist()
    assert off - on < 99.99  # the cost alone has no gradient out here, and would leave 100


def trained_at_whispers(seed, **relational):
    """The score, the share of steps that use the edge that matters, and the sum of the others'."""
    _, arguments = read_preset("maddpg/whispers")
    arguments["relational"] |= relational
    model = fit(seeded(MADDPG, seed, **arguments | {"eval_every": 0}))
    return model.progress.evaluation["eval/return"], *edge_use(model)


@pytest.mark.slow
def test_a_cost_leaves_only_the_edge_whose_message_matters():
    # One run in ten keeps a stray edge at times, and which one depends on the processor.
    score, needed, others = np.median([trained_at_whispers(seed) for seed in range(3)], axis=0)
    assert score > -0.3 and needed > 0.9 and others < 0.1


@pytest.mark.slow
def test_without_a_cost_other_edges_stay_too():
    score, needed, others = trained_at_whispers(0, edge_cost=0.0)
    assert score > -0.3 and needed > 0.9 and others > 1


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


def test_whispers_draws_its_numbers_and_leaves_that_corner_free():
    env = whispers.parallel_env(render_mode="rgb_array")
    env.reset(seed=0)
    env.numbers = np.array([-1, 0.5, 1])
    dark = env.render()[..., 0] < 255
    assert [np.flatnonzero(dark[row])[[0, -1]].tolist() for row in (150, 210, 270)] == [
        [10, 160],
        [160, 235],
        [160, 310],
    ]
    diagram = painted(with_edges(env.render(), env, env.agents, ONE_EDGE))
    assert diagram[:, 0].max() < np.argwhere(dark)[:, 0].min()


@pytest.mark.parametrize("logit, is_drawn", [(99.0, True), (-99.0, False)])
def test_they_reach_the_video(logit, is_drawn, monkeypatch):
    frames = []
    monkeypatch.setattr(VideoFile, "show", lambda self, frame: frames.append(len(painted(frame))))
    model = seeded(MADDPG, **{**FAMILIES[MADDPG], "max_episode_steps": 3}, render="gif")
    model.actor.edge_logits.bias.data[1] = logit
    trainer().validate(model, verbose=False)
    assert [count > 0 for count in frames] == [False, is_drawn, is_drawn]
