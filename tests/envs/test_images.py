"""Which parts of an observation are images."""

import numpy as np
import pytest
from gymnasium import spaces

import lit_rl
from lit_rl import MADDPG, PPO, SAC
from lit_rl.support.messages import UserError
from tests.own_envs import Team
from tests.support import fit, last_checkpoint, seeded
from tests.tiny_envs import AnySpaces

CAMERAS = spaces.Dict(
    colour=spaces.Box(0, 255, (6, 6, 3), np.uint8), depth=spaces.Box(0, 900, (6, 6, 1), np.uint16)
)


def model_on(space, algorithm=SAC, **more):
    return seeded(algorithm, env=lambda: AnySpaces(space), hidden_sizes=[4], **more)


@pytest.mark.parametrize(
    ("shape", "dtype", "seen"),
    [
        ((111, 8, 8), bool, (111, 8, 8)),
        ((8, 8, 111), bool, (111, 8, 8)),
        ((17, 9, 9), np.float32, (17, 9, 9)),
        ((5, 3, 3), np.int8, (5, 3, 3)),
        ((12, 10), np.uint16, (1, 12, 10)),
        ((6, 7, 1), np.int64, (1, 6, 7)),
        ((3, 3), np.int64, (9,)),
        ((12, 12), np.float32, (144,)),
    ],
)
def test_the_layout_follows_from_the_shape_and_type(shape, dtype, seen):
    assert model_on(spaces.Box(0, 1, shape, dtype)).spaces.obs_shape == seen


def test_a_layout_can_be_given_for_one_part_and_stays_with_the_run():
    assert model_on(CAMERAS).spaces.obs_shape == {
        "image.colour": (3, 6, 6),
        "image.depth": (1, 6, 6),
    }
    short = {"total_steps": 8, "batch_size": 8, "eval_episodes": 0}
    path = last_checkpoint(fit(model_on(CAMERAS, PPO, image_layout={"depth": "flat"}, **short)))
    assert lit_rl.load(path).spaces.obs_shape == {"image.colour": (3, 6, 6), "vector": (36,)}
    with pytest.raises(UserError, match="image_layout counts only when a run begins"):
        lit_rl.load(path, image_layout="channels_last")
    with pytest.raises(UserError, match=r"no part 'dept'.*Did you mean depth"):
        model_on(CAMERAS, image_layout={"dept": "flat"})


@pytest.mark.parametrize("algorithm", ["SAC", "DDPG", "TD3", "PPO", "TRPO"])
def test_a_subclass_gets_its_parents_networks(algorithm):
    parent = getattr(lit_rl, algorithm)
    child = type("Child", (parent,), {"update": lambda self, batch: {}})
    ours, theirs = (model_on(spaces.Box(0, 1, (2, 6, 6)), cls) for cls in (parent, child))
    assert ours.spaces.obs_shape == theirs.spaces.obs_shape == (2, 6, 6)
    assert ours.state_dict().keys() == theirs.state_dict().keys()


def test_a_teams_images_can_be_flattened_as_the_refusal_says():
    def make():
        return Team(lambda: AnySpaces(spaces.Box(0, 255, (4, 4, 3), np.uint8)))

    with pytest.raises(UserError, match="image_layout: flat"):
        MADDPG(env=make)
    assert MADDPG(env=make, image_layout="flat").spaces.obs_shape == (2, 49)
