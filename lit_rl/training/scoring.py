"""A model's evaluations: their environment, seeds and pictures."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from lit_rl.callbacks.video import VideoFile, Window, as_rgb, check_can_render
from lit_rl.data.evaluation import Evaluator
from lit_rl.envs.registry import silenced_native_output
from lit_rl.messages import UserError
from lit_rl.runs.folder import RunFolder
from lit_rl.seeding import globals_untouched, stream

if TYPE_CHECKING:
    from lit_rl.algorithms.base import Algorithm


class Scorer:
    def __init__(self, model: Algorithm) -> None:
        self.model, self.render = model, None if model.ranks.index else model.render
        if self.render:
            check_can_render(self.render)
        with globals_untouched():
            self.environment = model.task.open(evaluation=True, render=bool(self.render))
        if self.environment.spaces.to_data() != model.spaces.to_data():
            self.close()
            raise UserError(
                f"The env {model.task.name} has {self.environment.spaces}, but the model was made "
                f"for {model.spaces}. Use an environment with the same spaces."
            )
        if self.render:
            self._try_drawing()
        self.evaluator = Evaluator(
            self.environment,
            model.evaluation_policy,
            memory_size=model.memory_size,
            max_steps=model.eval_max_steps,
            info_keys=model.log_info_keys,
        )

    def _try_drawing(self) -> None:
        """Now rather than at the first evaluation, and out of earshot of SDL's complaints."""
        with globals_untouched(), silenced_native_output():
            self.environment.reset(seed=0)
            as_rgb(self.environment.render())

    def score(
        self, stage: str, interrupted: Callable[[], bool] = lambda: False
    ) -> dict[str, float] | None:
        """Each stage has its own episodes, so ``validate`` is no repeat of what picked the best."""
        model = self.model
        # In float32, as predict acts.
        with torch.autocast(model.device.type, enabled=False), ExitStack() as stack:
            screen = stack.enter_context(closing(self._screen(stage))) if self.render else None
            seeds = stream(model.seed, "evaluation", stage)
            try:
                return self.evaluator.run(model.eval_episodes, seeds, screen, interrupted)
            except UserError as error:
                raise UserError(f"Evaluating at step {model.progress.steps}. {error}") from None

    def _screen(self, stage: str) -> VideoFile | Window:
        model = self.model
        fps = model.render_fps or self.environment.render_fps
        if model.render == "human":
            return Window(fps)
        folder = RunFolder(model.run_dir or model.launch.root_for(model.trainer.default_root_dir))
        path = folder.videos / f"{stage}_step_{model.progress.steps:09d}.{model.render}"
        return VideoFile(path if stage == "training" else _unused(path), fps)

    def close(self) -> None:
        self.environment.close()


def _unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}_{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([path], numbered) if not path.exists())
