"""Where an evaluation's pictures go: a file, or a window."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from lit_rl.envs.suites.registry import silenced_native_output
from lit_rl.support.messages import UserError, import_extra, say

ENOUGH_STEPS = 1_000
MOST_STEPS = 10_000
SMOOTH_GIF = 20
"""Frames a second. A GIF of a faster task leaves steps out, which spares drawing them."""


def check_can_render(mode: str) -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import_extra("pygame", "video", f"render: {mode}")  # most environments draw with it
    if mode == "human":
        with silenced_native_output():
            LiveView(1).close()
    else:
        import_extra("imageio_ffmpeg", "video", f"render: {mode}")


class VideoFile:
    """Whole episodes until there are enough steps, streamed to ffmpeg."""

    def __init__(self, path: Path, fps: float) -> None:
        self._stride = max(1, int(fps // SMOOTH_GIF)) if path.suffix == ".gif" else 1
        self.path, self.fps = path, fps / self._stride
        self._writer: Any = None
        self._steps = 0
        self._recording = True

    def wants_frame(self, episode_start: bool) -> bool:
        if self._steps >= (ENOUGH_STEPS if episode_start else MOST_STEPS):
            self._recording = False
        self._steps += 1
        return self._recording and (self._steps - 1) % self._stride == 0

    def show(self, frame: np.ndarray) -> None:
        if self._writer is None:
            self._writer = self._start(frame.shape[1], frame.shape[0])
        self._writer.send(np.ascontiguousarray(as_rgb(frame)))

    def _start(self, width: int, height: int) -> Any:
        ffmpeg = import_extra("imageio_ffmpeg", "video", "render")
        try:  # ffmpeg would only break its pipe
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
        except OSError as error:
            raise UserError(
                f"The video {self.path} cannot be written: {error.strerror}. Copy the run to a "
                "folder that can be."
            ) from error
        options: dict[str, Any] = {"output_params": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]}
        if self.path.suffix == ".gif":
            palette = "split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none"
            filters = ["-vf", palette]
            options = {"codec": "gif", "pix_fmt_out": "pal8", "output_params": filters}
        writer = ffmpeg.write_frames(
            str(self.path.absolute()),
            (width, height),
            fps=self.fps,
            macro_block_size=1,
            ffmpeg_log_level="error",
            **options,
        )
        writer.send(None)
        return writer

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            say(f"Video: {self.path}")


class LiveView:
    """Plays every episode. Closing the window lets the evaluation finish unseen."""

    def __init__(self, fps: float) -> None:
        self._pygame = pygame = import_extra("pygame", "video", "render: human")
        self.fps, self._clock = fps, pygame.time.Clock()
        self._surface: Any = None
        self._open = True
        try:
            pygame.display.init()
            unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        except pygame.error:
            unseen = True
        if unseen and "SDL_VIDEODRIVER" not in os.environ:
            raise UserError("render: human needs a display, and there is none. Use gif or mp4.")

    def wants_frame(self, episode_start: bool) -> bool:
        return self._open

    def show(self, frame: np.ndarray) -> None:
        pygame = self._pygame
        picture = pygame.surfarray.make_surface(as_rgb(frame).swapaxes(0, 1))
        if self._surface is None or not pygame.display.get_init():
            pygame.display.init()
            pygame.display.set_caption("lit_rl")
            self._surface = pygame.display.set_mode(picture.get_size())
        self._surface.blit(picture, (0, 0))
        pygame.display.flip()
        self._clock.tick(self.fps)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self._open = False
        self._pygame.display.quit()


def as_rgb(frame: np.ndarray) -> np.ndarray:
    if frame.ndim not in (2, 3):
        raise UserError("render needs an environment whose render() returns an RGB picture.")
    if frame.dtype.kind == "f" and frame.max() <= 1:
        frame = frame * 255
    frame = np.atleast_3d(frame)
    return np.broadcast_to(frame[..., :3], (*frame.shape[:2], 3)).astype(np.uint8)
