"""From a team's rollout to PPO's samples, for each squad."""

import operator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lit_rl.algorithms.mappo.credit import team_advantages
from lit_rl.algorithms.mappo.pool import MATCH_SIZE
from lit_rl.algorithms.mappo.squads import of_agents
from lit_rl.algorithms.mappo.value_scale import observe_targets
from lit_rl.algorithms.on_policy import Samples, rows_of
from lit_rl.algorithms.ppo.sequences import Sequences
from lit_rl.experience.rollouts import Rollout, rows_per_piece
from lit_rl.graphs.agreement import undone
from lit_rl.support.named_arrays import each, vector_of

if TYPE_CHECKING:
    from lit_rl.algorithms.mappo.algorithm import MAPPO


def samples_by_squad(model: "MAPPO", rollout: Rollout) -> list[Samples]:
    team, ends, (steps, envs) = model.team, rollout.ends, rollout.done.shape
    raw, action = each(lambda part: part.flatten(0, 1), rollout.obs), rollout.action.flatten(0, 1)
    memory, final_memory = (
        team.memories(part[:, part.shape[1] - model.memory_size :].contiguous())
        for part in (rollout.memory.flatten(0, 1), rollout.next_memory[ends])
    )
    obs, finals = model.normalizer(raw), model.normalizer(rollout.final_obs)
    value, log_prob = _judged(model, obs, memory, action)
    if rollout.acted_with:
        with undone(list(model.state_dict().values())):
            model.load_state_dict(rollout.acted_with)
            _, log_prob = _judged(model, model.normalizer(raw), memory, action)
    value, status = value.view(steps, envs, -1), vector_of(rollout.obs)[..., -1]
    next_value, next_status = value.roll(-1, 0), status.roll(-1, 0)
    next_value[ends] = _judged(model, finals, final_memory)[0]
    next_status[ends] = vector_of(finals)[..., -1]
    advantage, is_used = team_advantages(
        reward=rollout.reward,
        value=value,
        next_value=next_value,
        status=status,
        next_status=next_status,
        terminated=rollout.terminated,
        done=rollout.done,
        gamma=model.gamma,
        gae_lambda=model.gae_lambda,
        takes_turns=team.takes_turns,
    )
    if model.pool is not None:
        is_used &= ~model.pool.is_frozen(rollout.next_memory[..., :MATCH_SIZE])

    of_squads = []
    columns = log_prob, *(one.flatten(0, 1) for one in (advantage, value + advantage, is_used))
    for index, (squad, scale) in enumerate(zip(team.squads, model.value_scales, strict=True)):
        *judged, target, used = (of_agents(column, squad.agents) for column in columns)
        if used.any():
            observe_targets(scale, model.head_of_critic(index), target[used])
        inputs = model.inputs_of(index, obs)
        samples = Samples(inputs, squad.own_actions(action), *judged, scale(target))  # type: ignore[call-arg]
        if model.recurrent:
            states, length = of_agents(memory, squad.agents), model.recurrent.sequence_length
            of_squads.append(_in_sequences(samples, states, used.view(steps, -1), length))
        else:
            of_squads.append(rows_of(samples, used.nonzero().flatten()))
    return of_squads


def _judged(
    model: "MAPPO", obs: Any, memory: Tensor, action: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Values in the rewards' units, and the actions' log-probabilities; each [batch, agent]."""
    size, pieces = rows_per_piece(obs), []
    for rows in (slice(start, start + size) for start in range(0, len(memory), size)):
        piece, of_squads = each(operator.itemgetter(rows), obs), []
        for index, squad in enumerate(model.team.squads):
            inputs, scale = model.inputs_of(index, piece), model.value_scales[index]
            if squad.shared is not None:
                inputs = squad.shared(inputs, of_agents(memory[rows], squad.agents))[0]
            log_prob = value = scale.mean + scale.std * model.critics[index](inputs).squeeze(-1)
            if action is not None:
                log_prob = squad.actor(inputs).log_prob(squad.own_actions(action[rows]))
            of_squads.append(torch.stack([value, log_prob], -1))
        pieces.append(model.team.in_order(of_squads))
    value, log_prob = torch.cat(pieces).unbind(-1)
    return value.contiguous(), log_prob


def _in_sequences(samples: Samples, memory: Tensor, is_used: Tensor, length: int) -> Samples:
    """Each agent's own moves, one after the other. ``is_used`` is [time, env * agent]."""
    steps, columns = is_used.shape
    times = (~is_used).to(torch.uint8).argsort(dim=0, stable=True)
    rows = (times * columns + torch.arange(columns, device=times.device)).flatten()
    packed, memory = rows_of(samples, rows), memory[rows].view(steps, columns, -1)
    ended = ~memory.any(-1).roll(-1, 0)  # only an agent's first move has no memory
    is_real = is_used.flatten()[rows]
    return packed._replace(obs=Sequences(packed.obs, memory, ended, length, is_real))
