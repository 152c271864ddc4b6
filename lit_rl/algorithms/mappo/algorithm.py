"""Multi-agent PPO (Yu et al. 2022), with self-play."""

import math
from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from lit_rl.algorithms.encoders import make_encoder
from lit_rl.algorithms.mappo.pool import FIRST_SLOT, MATCH_SIZE, Pool
from lit_rl.algorithms.mappo.samples import samples_by_squad
from lit_rl.algorithms.mappo.settings import MAPPOSettings, SelfPlay
from lit_rl.algorithms.mappo.squads import AGENT, TEAM, Squad, Team, squads_of
from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.on_policy import Samples, averaged, rows_of
from lit_rl.algorithms.ppo.algorithm import PPO
from lit_rl.algorithms.ppo.remembering import REMEMBERED, Remembering
from lit_rl.algorithms.ppo.sequences import Sequences
from lit_rl.envs.diagnose.sides import are_opposed
from lit_rl.evaluation.games import GameScorer
from lit_rl.evaluation.scoring import EpisodeScorer
from lit_rl.experience.actor import Policy
from lit_rl.experience.environments import Environments
from lit_rl.experience.rollouts import Rollout
from lit_rl.experience.task_setup import Wants, with_any_masks
from lit_rl.integration.module import record_hparams
from lit_rl.networks.joined import Joined
from lit_rl.networks.modes import EvalMode
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.storage.launch import command
from lit_rl.storage.progress import crossed
from lit_rl.support.devices import on_host, send
from lit_rl.support.messages import UserError, say
from lit_rl.support.named_arrays import ACTING, STATE, each, vector_of

GAME_METRICS = ["eval/win_rate", "eval/draw_rate", "eval/elo"]


class MAPPO(PPO):
    """PPO for several agents, each of which acts on its own observation: teams and games."""

    serves: ClassVar[set[str]] = PPO.serves - {"one agent"} | {"agents", "turns", "images"}
    _settings: MAPPOSettings

    @takes(MAPPOSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.self_play, self.pool = self._self_play(), None
        if self.self_play:
            self.pool = Pool(self.team, self.spaces.sides(), self.self_play)
        elif self.monitor in GAME_METRICS:
            raise UserError(f"monitor: only self_play logs {self.monitor}. Turn it on.")

    def _wants(self) -> Wants:
        return Wants(self.takes_images_of_any_type(), state=self._settings.central_critic)

    def _make_environments(self) -> Environments:
        if self._settings.action_masks is not None or self.saved_spaces:
            return super()._make_environments()
        environments = with_any_masks(self._settings, self._wants())
        record_hparams(self, {"action_masks": environments.spaces.has_mask})
        return environments

    def _self_play(self) -> SelfPlay | None:
        """Decided once, and then recorded among the arguments."""
        asked, name = self._settings.self_play, self.task.name
        opposed = None if self.saved_spaces else are_opposed(self.task)
        if asked and (opposed is False or self.spaces.sides() is None):
            why = "their rewards go together" if self.spaces.sides() else "they are not two groups"
            raise UserError(
                f"self_play needs two sides that oppose each other. {name} has the agents "
                f"{', '.join(self.spaces.agents)}, and {why}. Leave self_play off."
            )
        if asked and opposed is None and not self.saved_spaces:
            say(
                f"self_play is on, but random play shows no opposed rewards in {name}. If its "
                "agents are one team, leave self_play out."
            )
        if asked is None:
            asked = opposed and not self.overlap and SelfPlay()
            record_hparams(self, {"self_play": bool(asked)})
            if asked:
                say(f"The two sides of {name} have opposed rewards, so self_play is on.")
        is_a_mean = self.monitor.rpartition("/")[2] in ("return", "return_avg100")
        if is_a_mean and (opposed or asked) and not (asked and self.monitor == "eval/return"):
            raise UserError(
                f"The two sides of {name} have opposed rewards, so their mean, {self.monitor}, "
                "cannot pick best.ckpt. Use self_play with eval_episodes above 0, or set monitor "
                f"to one side's, such as train/return/{self.spaces.agents[0]}."
            )
        return turned_on(asked)

    @property
    def keeps_latest(self) -> bool:  # type: ignore[override]
        """Against random play a gambler outscores a sound player, so that score picks nothing."""
        return (
            self.has_opposed_sides and self.monitor == "eval/return" and not self._settings.baseline
        )

    @property
    def has_opposed_sides(self) -> bool:  # type: ignore[override]
        return self.pool is not None

    def how_to_use(self, best: Path) -> str:
        lines = [super().how_to_use(best)]
        is_playable = self.has_opposed_sides and self.spaces.has_numbered_moves
        opens_by_itself = lines[0].endswith(command("validate", "--ckpt_path", str(best)))
        if is_playable and opens_by_itself:
            lines.append(f"Play against it: {command('play', '--ckpt_path', str(best))}")
        return "\n".join(lines)

    def _episode_metrics(self) -> list[str]:
        return super()._episode_metrics() + GAME_METRICS * bool(self.eval_episodes)

    # The networks.

    def build_networks(self) -> None:
        spaces, settings = self.spaces, self._settings
        self._team_size = spaces.state_size or math.prod(spaces.vector_shape)
        if not settings.central_critic or (spaces.takes_turns and not spaces.state_size):
            self._team_size = 0  # in a game, only the one whose turn it is has an observation
        has_scale = self.normalize_obs and spaces.state_size
        self.state_scale = RunningNormalizer((spaces.state_size,)) if has_scale else None
        squads, critics = zip(
            *map(self._make_squad, squads_of(spaces, settings.share)), strict=True
        )
        state_size = 2 * self.recurrent.size if self.recurrent else 0
        self.team, self.critics = (
            Team(squads, state_size, spaces.takes_turns),
            nn.ModuleList(critics),
        )
        self.value_scales: Any = nn.ModuleList(RunningNormalizer(()) for _ in squads)
        self.memory_size = len(spaces.agents) * state_size
        for index, networks in enumerate(zip(squads, critics, strict=True)):
            # Random values would stay in the targets' statistics, and dwarf small rewards.
            nn.init.zeros_(self.head_of_critic(index).weight)
            self.add_optimizer(f"squad_{index}", *networks, lr=settings.lr, eps=1e-5)

    def _make_squad(self, agents: list[int]) -> tuple[Squad, nn.Module]:
        own, shared = list(self.spaces.members.values())[agents[0]], None
        encoder, of_critic = (
            make_encoder(own.observations, self._settings.encoder, False, for_critic)
            for for_critic in (False, True)
        )
        front, size = Joined(encoder, AGENT), int(encoder.out_size) + len(agents)  # type: ignore[arg-type]
        beside = {AGENT: len(agents), TEAM: self._team_size}
        if self.recurrent:
            shared = Remembering(front, size, self.recurrent.size, self.make_activation, True)
            front, size = Joined(None, REMEMBERED), shared.lstm.out_size
            beside[REMEMBERED] = size
        actor = self.make_actor(front, size, own.actions)
        squad = Squad(self.spaces, agents, actor, shared, self._settings.index_scale)
        critic_front = Joined(of_critic, *(name for name in beside if beside[name]))
        return squad, self.make_critic(critic_front, int(of_critic.out_size) + sum(beside.values()))  # type: ignore[arg-type]

    def head_of_critic(self, squad: int) -> nn.Linear:
        head: nn.Linear = self.critics[squad][-1].head  # type: ignore[index]
        return head

    def inputs_of(self, index: int, obs: Any) -> dict[str, Tensor]:
        """What this squad's actor and critic take, with a row for each of its agents."""
        inputs: dict[str, Tensor] = (squad := self.team.squads[index]).inputs(obs)
        if self._team_size:
            team = obs[STATE] if self.spaces.state_size else vector_of(obs).flatten(1)
            team = team if self.state_scale is None else self.state_scale(team)
            inputs[TEAM] = team.repeat_interleave(len(squad.agents), 0)
        return inputs

    # Acting.

    def act_with_memory(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        action, memory = self.team(obs, memory, explore)
        return action, memory

    def act_alone(self, agent: int, obs: Any, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The deterministic policy of one agent, with its own memory, from the team's input."""
        squad = next(one for one in self.team.squads if agent in one.agents)
        action, memory = squad(squad.inputs(self.normalizer(obs), only=agent), memory, False)
        return action, memory

    @property
    def training_memory_size(self) -> int:
        return self.memory_size + MATCH_SIZE * (self.pool is not None)

    def exploration_policy(self, obs: Any, memory: Any) -> tuple[Any, Any]:
        if self.pool is None:
            return super().exploration_policy(obs, memory)
        obs, before = on_host(obs), on_host(memory)
        match, before = (
            self.pool.drawn(torch.tensor(before[:, :MATCH_SIZE])),
            before[:, MATCH_SIZE:],
        )
        action, after = self.policy(obs, before, explore=True)
        is_frozen, slots = self.pool.is_frozen(match).numpy(), match[:, 0].numpy() - FIRST_SLOT
        has_to_move = (is_frozen & (vector_of(obs)[..., -1] == ACTING)).any(1)
        after = after.reshape(*is_frozen.shape, self.team.state_size)
        for slot in np.unique(slots[has_to_move]):
            rows = has_to_move & (slots == slot)
            theirs = self._earlier(int(slot), each(lambda part, r=rows: part[r], obs), before[rows])
            frozen = is_frozen & rows[:, None]
            action[frozen] = theirs[0][is_frozen[rows]]
            after[frozen] = theirs[1].reshape(after[rows].shape)[is_frozen[rows]]
        return action, np.column_stack([match.numpy(), after.reshape(before.shape)])

    def _earlier(self, slot: int, obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A member of the pool samples its actions."""
        assert self.pool is not None
        with torch.inference_mode(), EvalMode(member := self.pool.members[slot]):
            inputs = self.normalizer(each(lambda part: send(torch.tensor(part), self.device), obs))
            action, after = member(inputs, send(torch.tensor(memory), self.device), True)
        return on_host(action), on_host(after)

    def _acts_here(self) -> bool:
        return self.pool is not None or super()._acts_here()

    def _run_critics(self, obs: Any, action: Tensor) -> None:
        if not self.recurrent:
            for index, critic in enumerate(self.critics):
                critic(self.inputs_of(index, obs))

    # Learning.

    def begin_round(self, steps_before: int) -> dict[str, float]:
        if (
            self.pool
            and self.self_play
            and crossed(steps_before, self.progress.steps, self.self_play.every)
        ):
            self.pool.add(self.team)
        return super().begin_round(steps_before)

    def _require_room(self) -> None:
        """The check of a whole rollout's memory covers its minibatches."""

    def _returns_seen(self, rollout: Rollout) -> Tensor:
        return rollout.running_return[vector_of(rollout.obs)[..., -1] == ACTING]

    def samples_from(self, rollout: Rollout) -> Any:
        if self.state_scale is not None:  # only critics read it, so it need not wait
            self.state_scale.observe(rollout.obs[STATE].flatten(0, 1))
        return samples_by_squad(self, rollout)

    def update(self, batch: Any) -> Metrics:
        """``batch`` holds each squad's samples."""
        descend, metrics = self._captured_update or self.descend, []
        for squad, samples in enumerate(batch):
            for part in self._minibatches_of(squad, samples):
                metrics.append(descend(part, squad=squad))
                self.follow_kl(f"squad_{squad}", metrics[-1])
        return averaged(metrics) | self._rate("squad_0") if metrics else {}

    def descend(self, batch: Samples, squad: int = 0) -> Metrics:
        policy, value = self.team.squads[squad].actor(batch.obs), self.critics[squad](batch.obs)
        return self.descend_from(f"squad_{squad}", policy, value.squeeze(-1), batch)

    def _minibatches_of(self, squad: int, samples: Samples) -> Iterator[Samples]:
        own = self.team.squads[squad]
        if isinstance(samples.obs, Sequences):
            yield from self.sequence_minibatches(samples, own.shared)
        elif count := len(samples.action):
            # Always of one size, which a compiled update needs, though the count varies.
            most = self.batch_size * (1 if self.team.takes_turns else len(own.agents))
            size = math.ceil(most / math.ceil(most / self.minibatch_size))
            places = torch.arange(size * max(1, round(count / size))) % count
            for _ in range(self.epochs):
                order = torch.randperm(count)[places].to(self.device)
                yield from (rows_of(samples, rows) for rows in order.split(size))

    def samples_per_step(self) -> int:
        return 1 if self.spaces.takes_turns else len(self.spaces.agents)

    def work_per_update(self) -> float:
        weights = (one.numel() for one in self.parameters() if one.requires_grad)
        return self.rows_per_step() * sum(weights) / len(self.critics)

    def obstacle_to_ranks(self) -> str:
        return "With MAPPO each rank would have another number of samples"

    def extension_names(self) -> list[str]:
        own = {"ippo": not self._settings.central_critic, "self_play": self.self_play}
        return super().extension_names() + [name for name in own if own[name]]

    # Scoring.

    def _scorer(self, **arguments: Any) -> EpisodeScorer:
        if self.pool is None:
            return super()._scorer(**arguments)
        return GameScorer(**arguments, rivals=self._rivals)

    def _rivals(self) -> dict[Hashable, Policy]:
        assert self.pool is not None
        earlier: dict[Hashable, Policy] = {
            number: partial(self._earlier, slot) for number, slot in self.pool.by_age().items()
        }
        return earlier | {"now": partial(self.policy, explore=True)}
