from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from lit_rl import MADDPG
from lit_rl.evaluation.video import LiveView
from lit_rl.support.messages import UserError
from tests.algorithms.teams import Recall
from tests.support import fit, same_weights, seeded, trainer
from tests.tiny_envs import EPISODE_LENGTH, Drift
from tests.tiny_runs import tiny


def read_video(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    header = next(reader)
    width, height = header["size"]
    return header["fps"], [np.frombuffer(f, np.uint8).reshape(height, width, 3) for f in reader]


def assert_shows_an_episode(frames):
    assert len(frames) == EPISODE_LENGTH
    for time, frame in enumerate(frames):
        assert frame[10, :, 1].argmax() // 2 == time
        np.testing.assert_allclose(frame[10, 25], [255, 0, 0], atol=20)


@pytest.mark.parametrize(("render", "render_fps", "fps"), [("gif", None, 20), ("mp4", 10, 10)])
def test_a_video_shows_the_evaluation_and_leaves_training_alone(render, render_fps, fps):
    model = fit(tiny(render=render, render_fps=render_fps))
    (path,) = (model.run_dir / "videos").iterdir()
    found_fps, frames = read_video(path)
    assert (path.suffix, found_fps) == (f".{render}", fps)
    assert_shows_an_episode(frames)
    assert same_weights(model, fit(tiny()))


def test_human_plays_the_evaluation_in_a_window(monkeypatch):
    pygame = pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []

    def photograph():
        shown.append(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1))

    monkeypatch.setattr(pygame.display, "flip", photograph)
    trainer().validate(tiny(render="human", render_fps=1000))
    assert_shows_an_episode(shown)
    assert not pygame.display.get_init()


def test_closing_the_window_stops_the_showing(monkeypatch):
    pygame = pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    window = LiveView(1000)
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    window.show(np.zeros((4, 4, 3), np.uint8))
    assert not window.wants_frame(episode_start=True)


@pytest.mark.parametrize("env", [lambda: Drift(), "Undrawn-v0"])
def test_an_environment_that_cannot_draw_is_refused_before_training(env, monkeypatch):
    monkeypatch.setitem(gym.registry, "Undrawn-v0", EnvSpec("Undrawn-v0", lambda: Drift()))
    with pytest.raises(UserError, match=r"does not draw itself.* take render_mode"):
        fit(tiny(env=env, render="gif"))
    assert not Path("logs").exists()


@pytest.mark.parametrize("env", [lambda: Recall(), "undrawn_team"])
def test_a_team_that_cannot_draw_is_refused_too(env, monkeypatch):
    module = "from tests.algorithms.teams import Recall\ndef parallel_env(): return Recall()"
    Path("undrawn_team.py").write_text(module)
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(UserError, match="does not draw itself"):
        fit(seeded(MADDPG, env=env, render="gif", total_steps=8))


def test_a_misspelt_keyword_beside_render_mode_is_named():
    with pytest.raises(UserError, match=r"does not take these env_kwargs.*'gravty'"):
        tiny(env="Pendulum-v1", env_kwargs={"render_mode": "rgb_array", "gravty": 1})
