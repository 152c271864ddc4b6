"""What reaches an update from each kind of simulator, and how a run lives with having only one."""

import gc
import re
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

import lit_rl
from lit_rl import PPO, SAC, TD3
from lit_rl.cli import main
from lit_rl.experience.saved_replay import SavedReplay
from lit_rl.support.messages import UserError
from tests.simulators import stand_ins
from tests.simulators.stand_ins import LIMIT, SIZE, IsaacLab, WithState
from tests.support import fit, last_checkpoint, logged, seeded, trainer

SHOWS_ENDINGS = {
    "isaac lab": (IsaacLab, False),
    "isaac lab with final_obs": (partial(IsaacLab, True), True),
    "mjlab": (stand_ins.Mjlab, False),
    "mjlab without auto_reset": (partial(stand_ins.Mjlab, False), True),
    "maniskill": (stand_ins.ManiSkill, True),
    "rsl_rl": (stand_ins.RslVecEnv, False),
    "rsl_rl 2": (stand_ins.OldRslVecEnv, False),
    "legged_gym": (stand_ins.LeggedGym, False),
    "final_obs that is no copy": (stand_ins.WritesOverItsFinal, False),
    "next step": (stand_ins.NextStep, True),
}
SMALL = {"hidden_sizes": [4], "critic_only": "critic", "total_steps": 22 * SIZE}
REPLAY = {**SMALL, "learning_starts": 40, "batch_size": 64, "updates_per_step": 0.25}


@pytest.mark.parametrize("name", SHOWS_ENDINGS)
def test_a_rollout_never_bootstraps_from_after_a_reset(name):
    class Watched(PPO):
        def samples_from(self, rollout):
            self.seen = rollout, rollout.next_obs
            return super().samples_from(rollout)

    make, shows = SHOWS_ENDINGS[name]
    model = fit(seeded(Watched, env=lambda: make(), **SMALL, batch_size=22 * SIZE, epochs=1))
    rollout, reached = model.seen
    age, index, hidden = rollout.obs.unbind(-1)
    assert torch.equal(rollout.reward, age + 1) and torch.equal(hidden, -age)
    assert torch.equal(rollout.terminated, (age == 2) & (index == 0))
    assert torch.equal(rollout.done[:-1], (rollout.terminated | (age == LIMIT - 1))[:-1])
    assert torch.equal(reached[..., 0], age + (~rollout.done | shows))
    assert {(one.score, one.length) for one in rollout.episodes} == {(6, 3), (15, LIMIT)}


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((name, {}) for name in ("isaac lab", "maniskill", "rsl_rl")),
        ("isaac lab", {"prioritized": True}),
    ],
)
def test_a_replay_holds_only_true_transitions_also_once_saved(name, more, capsys):
    class Watched(TD3):
        def update(self, batch, actor_too=True):
            batches.append(batch)
            return super().update(batch, actor_too)

    (make, shows), batches = SHOWS_ENDINGS[name], []
    settings = {**REPLAY, **more, "n_step": 2, "gamma": 0.5, "buffer_size": 16 * SIZE}
    model = fit(seeded(Watched, env=lambda: make(), **settings))
    assert ("lies on the host" in capsys.readouterr().out) == bool(more)
    obs, _, reward, discount, reached = (
        torch.cat(part) for part in list(zip(*batches, strict=True))[:5]
    )
    age, live = obs[:, 0], discount > 0
    steps = reached[live, 0] - age[live]
    assert torch.equal(discount[live], 0.5**steps) and set(steps.tolist()) == {1, 2}
    assert torch.equal(reward[live], age[live] + 1 + 0.5 * (age[live] + 2) * (steps == 2))
    assert age.max() == (LIMIT - 1 if shows else LIMIT - 2) and (obs[~live, 1] == 0).all()

    saved = SavedReplay(model.run_dir).load()
    positions = np.arange(saved.first, saved.count)
    live = positions[~saved.terminated[positions % saved.slots]]
    after = saved.obs.after(live, saved.done[live % saved.slots])
    assert (after[:, 0] == saved.obs.at(live)[:, 0] + 1).all()


def test_it_is_opened_once_from_the_choice_to_the_validation(capsys):
    class Rig(IsaacLab):
        opened = 0

    model = fit(lit_rl.auto(Rig, total_steps=64, batch_size=32, log_info_keys=[]))
    said = capsys.readouterr().out
    assert "critic_only [critic]" in said and "best.ckpt follows training's returns" in said
    assert not logged(model, "eval/return") and model.progress.best_value > 6
    loaded = lit_rl.load(model.run_dir / "checkpoints" / "best.ckpt", env=Rig, eval_episodes=SIZE)
    assert trainer().validate(loaded, verbose=False)[0]["eval/return"] == (6 + 3 * 15) / 4
    assert Rig.opened == 1


def test_the_command_line_opens_one_and_a_new_model_opens_its_own(capsys):
    class Rig(stand_ins.RslVecEnv):
        opened = 0

    gym.register("Counted-v0", vector_entry_point=lambda: Rig())
    try:
        main(["fit", "--model.env=Counted-v0", "--model.total_steps=64", "--model.batch_size=32"])
        assert Rig.opened == 1
        first, second = lit_rl.auto("Counted-v0"), PPO(env="Counted-v0")
        assert Rig.opened == 3 and first.task.simulator is not second.task.simulator
        main(["check", "--model.env=Counted-v0"])
    finally:
        del gym.registry["Counted-v0"]
    ended, terminated = re.search(r"(\d+) ended, (\d+) by", capsys.readouterr().out).groups()
    assert 0 < int(terminated) < int(ended)


def test_one_that_the_user_hands_out_again_is_not_closed_with_the_earlier_model():
    simulator, closed = IsaacLab(), []
    simulator.close = lambda: closed.append(True)
    for _ in range(2):
        PPO(env=lambda: simulator)
        gc.collect()
    assert not closed


def test_one_that_cannot_be_reset_is_scored_on_whole_episodes():
    model = seeded(PPO, env=lambda: stand_ins.RslVecEnv(), eval_episodes=SIZE)
    assert model.task.simulator.ages().any()
    assert trainer().validate(model, verbose=False)[0]["eval/return"] == (6 + 3 * 15) / 4


def test_without_a_state_a_resume_cuts_the_episodes_and_keeps_the_replay(capsys):
    stopped = fit(seeded(SAC, env=IsaacLab, **REPLAY), max_steps=12 * SIZE)
    assert "set action_limit to change that" in capsys.readouterr().out
    resumed = fit(seeded(SAC, env=IsaacLab, **REPLAY), last_checkpoint(stopped))
    assert "closed as truncated" in capsys.readouterr().out and resumed.run_dir == stopped.run_dir
    saved = SavedReplay(resumed.run_dir).load()
    assert len(saved) == 22 * SIZE and saved.done[11 * SIZE : 12 * SIZE].all()


def test_a_state_that_is_not_all_of_it_is_found_out(capsys):
    class Forgetful(WithState):
        def state_dict(self):
            return {}

        def load_state_dict(self, state):
            pass

    for make, how in (WithState, "borrows the simulator"), (Forgetful, "follows training"):
        fit(seeded(PPO, env=make, **SMALL, batch_size=88, epochs=1))
        assert how in capsys.readouterr().out


def test_infos_limits_and_a_baseline_reach_all_the_environments():
    model = seeded(
        PPO, env=stand_ins.ManiSkill, log_info_keys="success", action_limit=0.5, eval_episodes=SIZE
    )
    assert trainer().validate(model, verbose=False)[0]["eval/success"] == 1 / SIZE
    assert model.spaces.actions.space.high == 0.5
    scores = trainer().validate(
        seeded(PPO, env="lit_rl/Quadrotor-v0", env_kwargs={"num_envs": 2}, baseline=full_thrust)
    )
    assert 0 < scores[0]["eval/baseline_return"] != scores[0]["eval/random_return"]


def full_thrust(obs):
    return torch.tensor([1.0, 0, 0]).expand(len(obs["policy"]), -1)


def test_a_named_algorithm_says_that_its_actor_sees_the_critics_group(capsys):
    fit(seeded(PPO, env=IsaacLab, total_steps=4, batch_size=4, epochs=1))
    assert "set critic_only to [critic]" in capsys.readouterr().out


def spoilt(change, from_call=0):
    class Spoilt(WithState):
        calls = 0

        def step(self, action):
            result, self.calls = list(super().step(action)), self.calls + 1
            return change(result) if self.calls > from_call else result

    return Spoilt


def with_nan(result):
    result[0] = {name: part.clone() for name, part in result[0].items()}
    result[0]["critic"][2] = torch.nan
    return result


@pytest.mark.parametrize(
    ("change", "from_call", "message"),
    [
        (lambda r: [r[0], r[1].to("meta"), *r[2:]], 0, "two devices: its reward is on meta"),
        (lambda r: [r[0], r[1][:3], *r[2:]], 0, r"reward has shape \[3\], but 4 environments"),
        (lambda r: [r[0], r[1].numpy(), *r[2:]], 0, "as its reward a ndarray"),
        (lambda r: [*r[:4], {"final_obs": r[0]["policy"]}], 0, "final_obs.* It is one tensor"),
        (lambda r: r[:4], 0, "gives 4 values"),
        (with_nan, 50, r"At step \d+: environment 2 of the simulator gave a NaN or infinite obs"),
    ],
)
def test_bad_values_are_named(change, from_call, message):
    with pytest.raises(UserError, match=message):
        fit(seeded(PPO, env=spoilt(change, from_call), total_steps=400, batch_size=400))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"her": True}, "her does not serve"),
        ({"max_episode_steps": 3}, "cannot cut a simulator's"),
        ({"train_wrappers": [lambda env: env]}, "opened once"),
        ({"num_workers": 2}, "Leave out num_workers"),
    ],
)
def test_what_a_simulator_cannot_do_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        SAC(env=IsaacLab, **arguments)
