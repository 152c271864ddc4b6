"""Scoring one side of a game against another: the two sides' mean would say nothing."""

from collections.abc import Callable, Hashable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from lit_rl.evaluation.references import Rule, overruling, random_policy
from lit_rl.evaluation.scoring import EpisodeScorer, EvaluationRequest
from lit_rl.experience.actor import Policy
from lit_rl.functional.elo import elo_ratings
from lit_rl.support.devices import on_host
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, vector_of
from lit_rl.support.seeding import generator_for

OPENING_MOVES = 2
"""They are random against a baseline, or two fixed policies would replay one game."""
MOST_RATED_GAMES = 20
RANDOM = "random"

Player = tuple[Policy | None, Rule | None]
"""A policy or a rule. With neither, it plays at random."""


class Interrupted(Exception):
    pass


class Results(NamedTuple):
    """Of the first player, each [side, game]."""

    returns: np.ndarray
    margins: np.ndarray
    """Above zero for a win."""
    lengths: np.ndarray
    cut_share: float

    @property
    def points(self) -> float:
        return float((np.sign(self.margins) + 1).sum() / 2)


@dataclass
class GameScorer(EpisodeScorer):
    """The policy plays each side for half of the episodes, against the baseline or random play."""

    rivals: Callable[[], dict[Hashable, Policy]] = dict
    """For its rating: earlier policies from the oldest on, and last the policy as it samples."""
    _among_earlier: dict[Any, Results] = field(default_factory=dict)

    def score(self, request: EvaluationRequest) -> dict[str, float] | None:
        try:
            return super().score(request)
        except Interrupted:
            return None

    def play(self, request: EvaluationRequest) -> dict[str, float]:
        with closing(self._screen(request)) if self.render else nullcontext() as screen:
            games = self._against_opponent((self.make_policy(), None), request, screen)
        spaces: Any = self.environment.spaces
        by_agent = zip(spaces.agents, spaces.sides(), strict=True)
        return {
            "return": float(games.returns.mean()),
            "return_std": float(games.returns.std()),
            "length": float(games.lengths.mean()),
            "cut_share": games.cut_share,
            "win_rate": float(np.mean(games.margins > 0)),
            "draw_rate": float(np.mean(games.margins == 0)),
        } | {f"return/{agent}": float(games.returns[side].mean()) for agent, side in by_agent}

    def _score_references(self, request: EvaluationRequest) -> dict[str, float]:
        """With the rating, which holds it against earlier policies."""
        if self._references[0] != (key := (request.stage, self.seed(), self.settings())):
            rules = {RANDOM: None} | ({"baseline": self.baseline} if self.baseline else {})
            played = {k: self._against_opponent((None, one), request) for k, one in rules.items()}
            self._references = (
                key,
                {f"{k}_return": float(v.returns.mean()) for k, v in played.items()},
            )
        return self._references[1] | self._rating(request)

    def _against_opponent(
        self, player: Player, request: EvaluationRequest, screen: Any = None
    ) -> Results:
        episodes, opponent = self.arguments()["eval_episodes"], (None, self.baseline)
        return self._match(player, opponent, episodes, request, request.stage, screen)

    def _rating(self, request: EvaluationRequest) -> dict[str, float]:
        """It meets all the others. They meet their two nearest in age, once for the whole run."""
        players: dict[Hashable, Any] = {RANDOM: None, **self.rivals()}
        names, episodes = list(players), min(MOST_RATED_GAMES, self.arguments()["eval_episodes"])
        points = np.zeros((len(names), len(names)))
        for i, j in combinations(range(len(names)), 2):
            if (is_newest := j == len(names) - 1) or j - i <= 2:
                key = names[i], names[j], episodes
                if is_newest or key not in self._among_earlier:
                    pair = (players[names[i]], None), (players[names[j]], None)
                    self._among_earlier[key] = self._match(*pair, episodes, request, str(key))
                games = self._among_earlier[key]
                points[i, j], points[j, i] = games.points, games.margins.size - games.points
        return {"elo": float(elo_ratings(points)[-1])}

    def _match(
        self,
        first: Player,
        second: Player,
        episodes: int,
        request: EvaluationRequest,
        purpose: str,
        screen: Any = None,
    ) -> Results:
        """Both orders are played from the same seeds."""
        spaces: Any = self.environment.spaces
        sides, tables, cut = np.array(spaces.sides()), [], 0.0
        for pair in (first, second), (second, first):
            table = _Table(self.environment, pair, generator_for(self.seed(), RANDOM, purpose))
            evaluator = replace(self.evaluator, policy=table, memory_size=self.memory_size + 1)
            seeds = generator_for(self.seed(), "evaluation", purpose)
            with self.environments.evaluating(), closing(table):
                try:
                    scores = evaluator.run(-(-episodes // 2), seeds, screen, request.interrupted)
                except UserError as error:
                    raise UserError(f"Evaluating at step {request.steps}. {error}") from None
            if scores is None:
                raise Interrupted
            cut += scores["cut_share"] / 2
            tables.append(evaluator.played)
        lengths = np.array([[one.length for one in played] for played in tables])
        each = np.array(
            [[[one.details[f"return/{a}"] for a in spaces.agents] for one in own] for own in tables]
        )
        own, other = (
            np.array([each[side][:, (sides == side) == is_own].mean(1) for side in (0, 1)])
            for is_own in (True, False)
        )
        margins = own - other
        if not spaces.takes_turns and len(set(spaces.kinds())) > 1:
            # Unlike sides are not paid alike, so only both orders together tell who did better.
            margins = np.broadcast_to(margins.mean(0), margins.shape)
        return Results(own, margins, lengths, cut)


class _Table:
    """A policy in which each side has a player of its own. Memory's last column counts steps."""

    def __init__(self, environment: Any, players: tuple[Player, Player], generator: Any) -> None:
        self.environment, self.players, spaces = environment, players, environment.spaces
        self.sides, self.at_random = np.array(spaces.sides()), random_policy(spaces, generator)
        rule = players[0][1] or players[1][1]
        self.opening = OPENING_MOVES if rule and spaces.takes_turns else 0
        self.is_opening = False
        ruled = {a for a, side in zip(spaces.members, self.sides, strict=True) if players[side][1]}
        if rule:
            environment.overrule = overruling(
                environment, rule, lambda agent: agent in ruled and not self.is_opening
            )

    def __call__(self, obs: Any, memory: Any) -> tuple[np.ndarray, Any]:
        obs, before = on_host(obs), on_host(memory)
        self.is_opening = bool(before[0, -1] < self.opening)
        action = self.at_random(obs, before)[0]
        after = before[:, :-1].reshape(len(before), len(self.sides), -1).copy()
        for side, (policy, _) in enumerate(self.players):
            agents = self.sides == side
            if policy and (vector_of(obs)[:, agents, -1] == ACTING).any():
                chosen, remembered = policy(obs, before[:, :-1])
                after[:, agents] = remembered.reshape(after.shape)[:, agents]
                action[:, agents] = action[:, agents] if self.is_opening else chosen[:, agents]
        return action, np.column_stack([after.reshape(len(after), -1), before[:, -1] + 1])

    def close(self) -> None:
        self.environment.overrule = None
