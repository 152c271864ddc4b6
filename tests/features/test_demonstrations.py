"""Demonstrations reach an update as the run's own steps would, or are refused."""

import minari
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from minari.data_collector import EpisodeBuffer

from lit_rl import SAC, BootstrappedDQN
from lit_rl.experience.demonstrations import read_demonstrations
from lit_rl.settings.extensions import Dataset
from lit_rl.support.messages import UserError
from tests.own_envs import Counter, model_on
from tests.support import fit, seeded
from tests.tiny_runs import run_folders


@pytest.fixture
def shown(monkeypatch, tmp_path):
    """Writes a clean episode of three steps, and one with these changes."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))

    def write(env, **changes):
        clean = {
            "observations": np.float32([[0], [1], [2], [3]]),
            "actions": np.zeros((3, *env.action_space.shape), env.action_space.dtype),
            "rewards": [5.0, 0.0, -0.5],
            "terminations": [False] * 3,
            "truncations": [False, False, True],
            "infos": {"action_mask": np.int8([[1, 0]] * 4)},
        }
        declared = {"observation_space": env.observation_space, "action_space": env.action_space}
        episodes = [EpisodeBuffer(**clean), EpisodeBuffer(**clean | changes)]
        with pytest.warns(UserWarning):
            minari.create_dataset_from_buffers("shown-v0", episodes, **declared)
        return "shown-v0"

    return write


def test_actions_are_clipped_and_counted_and_rewards_are_clipped_as_the_tasks_are(shown, capsys):
    name = shown(Counter(), actions=np.float32([[-9], [0.5], [1.5]]))
    replay = read_demonstrations(Dataset(source=name), model_on(SAC).spaces, clips_rewards=True)
    assert replay.action[3:6, 0].tolist() == [-1, 0.5, 1]
    assert replay.reward[:3].tolist() == [1, 0, -0.5]
    assert "2 demonstrated actions lay outside the bounds" in capsys.readouterr().out


class Masked(Counter):
    def action_masks(self):
        return np.array([True, False])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"observations": np.float32([[0], [1], [2]])}, "3 rewards, 3 actions and 3 observations"),
        ({"rewards": [0.0, np.nan, 0.0]}, "NaN"),
        ({"actions": np.int64([0, 0, 2])}, "action of step 2 is outside"),
        ({"actions": np.int64([0, 1, 0])}, "action of step 1 .* mask forbids"),
    ],
)
def test_a_faulty_episode_is_named(shown, changes, words):
    name = shown(Masked(discrete=True), **changes)
    with pytest.raises(UserError, match=f"Episode 1 of shown-v0: .*{words}"):
        fit(model_on(BootstrappedDQN, Masked, action_masks=True, demonstrations=name))
    assert not run_folders()


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
def test_a_normalising_wrapper_on_either_side_is_refused(wrapper):
    plain, scaled = (fit(model_on(SAC, env_wrappers=own)).run_dir for own in ([], [wrapper]))
    with pytest.raises(UserError, match=f"cannot be scaled as {wrapper.__name__}"):
        fit(model_on(SAC, env_wrappers=[wrapper], demonstrations=plain))
    with pytest.raises(UserError, match=f"demonstrations: .*{wrapper.__name__}"):
        fit(model_on(SAC, demonstrations=scaled))


def test_with_hindsight_their_rewards_must_be_the_environments(record):
    name = record("tests.feature_envs:Line-v0", lambda _: np.float32([0.5, 0]), fee=0.3)
    with pytest.raises(UserError, match=r"demonstrations: her: .* paid -1\.15"):
        fit(seeded(SAC, env="Line-v0", her=True, demonstrations=name, total_steps=9))
