"""A policy's evaluations: their environment, seeds and pictures."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lit_rl.envs.suites.registry import silenced_native_output
from lit_rl.evaluation.episodes import Annotate, Evaluator, default_cap
from lit_rl.evaluation.references import Rule, random_policy, ruled_by
from lit_rl.evaluation.video import LiveView, VideoFile, as_rgb, check_can_render
from lit_rl.experience.actor import Policy
from lit_rl.experience.environments import Environments
from lit_rl.support.messages import UserError
from lit_rl.support.seeding import generator_for, globals_untouched


@dataclass(frozen=True)
class EvaluationRequest:
    """One evaluation. Each stage has its own episodes, so none repeats what picked the best."""

    stage: str
    """One of training, validation and test."""
    steps: int
    videos: Path
    interrupted: Callable[[], bool] = bool


@dataclass
class EpisodeScorer:
    environments: Environments
    make_policy: Callable[[], Policy]
    """Asked at the start of each evaluation."""
    memory_size: int
    seed: Callable[[], int]
    """Asked each time, like the next: a resume or a callback may change them."""
    arguments: Callable[[], dict[str, Any]]
    """The model's that decide a score: eval_episodes, eval_max_steps and any of its own."""
    longest_episode: Callable[[], int]
    """Of those that training has seen end."""
    info_keys: Sequence[str]
    render: str | None
    render_fps: float | None
    annotate: Annotate
    baseline: Rule | None = None

    def __post_init__(self) -> None:
        if self.render:
            check_can_render(self.render)
        self.environment = self.environments.open_evaluation(bool(self.render))
        with self.environments.evaluating():  # opening may disturb training too
            if self.render:  # now rather than at the first evaluation, without SDL's complaints
                with globals_untouched(), silenced_native_output():
                    self.environment.reset(seed=0)
                    as_rgb(self.environment.render())
        self._references: tuple[Any, dict[str, float]] = None, {}
        """What the scores of random play and the baseline depend on, and those scores."""
        self.video = Path()
        """The latest that was written."""
        self.evaluator = Evaluator(
            self.environment,
            self.make_policy(),
            self.memory_size,
            self._cap,
            self.info_keys,
            self.environments.watchdog.pulses,
            self.annotate,
        )

    def _cap(self) -> int:
        given = self.arguments()["eval_max_steps"]
        return int(given or default_cap(self.environment.time_limit, self.longest_episode()))

    def settings(self, scores: dict[str, float] | None = None) -> dict[str, Any]:
        """What a score depends on, besides the policy. The cap matters only where it cut."""
        settings = {**self.arguments(), "eval_envs": self.environments.set_on_evaluation()}
        is_whole = scores is not None and not scores.get("eval/cut_share")
        return settings if is_whole else settings | {"the cap on an episode": self._cap()}

    def score(self, request: EvaluationRequest) -> dict[str, float] | None:
        scores = self.play(request)
        if not scores or (references := self._score_references(request)) is None:
            return None
        prefix = "test" if request.stage == "test" else "eval"
        return {f"{prefix}/{name}": value for name, value in (scores | references).items()}

    def play(self, request: EvaluationRequest) -> dict[str, float]:
        """The policy's own metrics, which are empty if it was interrupted."""
        self.evaluator.policy = self.make_policy()
        return self._play_with(self.evaluator, request, self._screen if self.render else None)

    def _score_references(self, request: EvaluationRequest) -> dict[str, float] | None:
        """They are played again only when the episodes have changed."""
        if self._references[0] != (key := (request.stage, self.seed(), self.settings())):
            scores = {}
            for name, rule in {"random": None, "baseline": self.baseline}.items():
                if name == "random" or rule:
                    policy = random_policy(
                        self.environment.spaces, generator_for(self.seed(), name)
                    )
                    evaluator = replace(self.evaluator, policy=policy, say_once=lambda _: None)
                    if not (played := self._play_with(evaluator, request, rule=rule)):
                        return None
                    scores[f"{name}_return"] = played["return"]
            self._references = key, scores
        return self._references[1]

    def _play_with(
        self,
        evaluator: Evaluator,
        request: EvaluationRequest,
        open_screen: Callable[[EvaluationRequest], Any] | None = None,
        rule: Rule | None = None,
    ) -> dict[str, float]:
        episodes = self.arguments()["eval_episodes"]
        seeds = generator_for(self.seed(), "evaluation", request.stage)
        with self.environments.evaluating(), ExitStack() as stack:
            screen = stack.enter_context(closing(open_screen(request))) if open_screen else None
            if rule:
                stack.enter_context(ruled_by(self.environment, rule))
            try:
                return evaluator.run(episodes, seeds, screen, request.interrupted) or {}
            except UserError as error:
                raise UserError(f"Evaluating at step {request.steps}. {error}") from None

    def _screen(self, request: EvaluationRequest) -> VideoFile | LiveView:
        fps = self.render_fps or self.environment.render_fps
        if self.render == "human":
            return LiveView(fps)
        path = request.videos / f"{request.stage}_step_{request.steps:09d}.{self.render}"
        self.video = path if request.stage == "training" else _unused(path)
        return VideoFile(self.video, fps)

    def close(self) -> None:
        self.environments.close_evaluation()


class NoEpisodes:
    """The scorer under ``eval_episodes: 0``."""

    def settings(self, scores: dict[str, float] | None = None) -> dict[str, Any]:
        return {}

    def score(self, request: EvaluationRequest) -> dict[str, float]:
        if request.stage != "training":
            raise UserError("eval_episodes is 0, so there is nothing to play. Set it above 0.")
        return {}

    def close(self) -> None:
        pass


def _unused(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}_{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([path], numbered) if not path.exists())
