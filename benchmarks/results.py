"""Trains presets as a user would, and scores each best checkpoint on fresh episodes.

    python benchmarks/results.py [CASE ...] [--seeds 0 1 ...] [--root logs/results]
                                 [--minutes M] [--set ARGUMENT=VALUE ...]

Prints one table row for each case. A run that is already there is resumed, or only scored, so give
each --set a --root of its own. It trains on a GPU if there is one.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

CLI = Path(__file__).parent.parent / "cli.py"
FIVE_SEEDS = (0, 1, 2, 3, 4)
PLAIN_DQN = "num_heads=1 prior_scale=0 final_epsilon=0.1"
MINATAR = "bootstrapped_dqn/minatar_breakout"
ATARI = "num_envs=16 num_workers=2 train_freq=1 eval_every=250000 eval_episodes=3"
PLAIN_FRAMES = "motion_gain=0 lr=2.5e-4 lr_decay=0"
ONE_STEP = f"{PLAIN_FRAMES} n_step=1 prioritized=false double_q=false"
BACKWARD = f"ebu=true {ONE_STEP}"
CLASSIC_WITH_MORE_STEPS = "relational=false total_steps=175000"
ONLY_THE_TASK = {
    "battery": ("lit_rl/Battery-v0 baseline=lit_rl.envs.examples.battery.rule", 50_000),
    "car-continuous": ("MountainCarContinuous-v0", 50_000),
    "car": ("MountainCar-v0", 200_000),
    "acrobot": ("Acrobot-v1", 100_000),
    "lander": ("LunarLander-v3", 200_000),
    "taxi": ("Taxi-v4", 200_000),
    "walker-bullet": ("Walker2DBulletEnv-v0", 200_000),
    "cheetah-bullet": ("HalfCheetahBulletEnv-v0", 300_000),
    "ant-bullet": ("AntBulletEnv-v0", 300_000),
    "hopper-bullet": ("HopperBulletEnv-v0", 300_000),
    "pendulum": ("Pendulum-v1", 40_000),
    "lander-continuous": ("LunarLanderContinuous-v3", 100_000),
    "bipedal": ("BipedalWalker-v3", 300_000),
    "hopper": ("Hopper-v5 eval_every=5000", 100_000),
    "walker": ("Walker2d-v5", 300_000),
    "humanoid": ("Humanoid-v5", 300_000),
    "swimmer": ("Swimmer-v5 eval_episodes=2", 200_000),
    "minatar": ("MinAtar/Breakout-v1", 400_000),
    "door-key": ("MiniGrid-DoorKey-5x5-v0", 100_000),
    # These four were named before the choice was tuned, and it never was on them.
    "reacher": ("Reacher-v5", 50_000),
    "double-pendulum": ("InvertedDoublePendulum-v5", 50_000),
    "cliff": ("CliffWalking-v1 eval_max_steps=200", 50_000),
    "lake": ("FrozenLake8x8-v1", 200_000),
}
ENOUGH = {
    **{"hopper-bullet": 2_200, "ant-bullet": 2_400, "lander-continuous": 250, "bipedal": 305},
    **{"walker": 5_000, "humanoid": 5_500},
}
ALL_SIX = "n_step=3 prioritized=true ere=true munchausen=true iqn=true d2rl=true"


@dataclass
class Case:
    preset: str | None
    """With None, it is chosen for the task."""
    overrides: str = ""
    seeds: tuple[int, ...] = (0, 1, 2)
    episodes: int = 20
    stop_at: int = -1
    """Ends the run early, with its schedules as they are in the whole one."""
    solved_at: float | None = None
    """Ends the run at the first evaluation above this."""


CASES = {
    **{
        f"auto-{name}": Case(None, f"env={env} total_steps={steps}", solved_at=ENOUGH.get(name))
        for name, (env, steps) in ONLY_THE_TASK.items()
    },
    "auto-pong": Case(None, "env=ALE/Pong-v5 total_steps=300000 eval_episodes=3", (0,), 5),
    "sac-halfcheetah": Case("sac/halfcheetah", episodes=10),
    "sac-halfcheetah-all": Case("sac/halfcheetah-all", seeds=(0,), episodes=10),
    "sac-hopper": Case("sac/hopper", "total_steps=300000", episodes=10),
    "sac-swingup": Case("sac/swingup", seeds=FIVE_SEEDS, episodes=10),
    "sac-swingup-all": Case("sac/swingup-all", "compile=true", FIVE_SEEDS, episodes=10),
    "make-train": Case("sac/swingup-fast", seeds=tuple(range(30, 40)), episodes=10),
    "sac-pendulum": Case("sac/pendulum"),
    "sac-pendulum-all": Case("sac/pendulum", f"total_steps=15000 {ALL_SIX}", stop_at=8_000),
    "ddpg-pendulum": Case("ddpg/pendulum"),
    "ddpg-pendulum-cea": Case("ddpg/pendulum-cea"),
    "ddpg-lunar": Case("ddpg/lunar", seeds=FIVE_SEEDS),
    "ddpg-lunar-cea": Case("ddpg/lunar-cea"),
    "ddpg-walker": Case("ddpg/walker", "compile=true", episodes=10),
    "ddpg-walker-cea": Case("ddpg/walker-cea", "compile=true", episodes=10),
    "trpo-mountaincar": Case("trpo/mountaincar", seeds=FIVE_SEEDS),
    "trpo-inverted-pendulum": Case("trpo/inverted_pendulum"),
    "trpo-cartpole": Case("trpo/cartpole"),
    "trpo-reacher": Case("trpo/reacher", episodes=100),
    "ppo-cartpole": Case("ppo/cartpole"),
    "ppo-memory": Case("ppo/cartpole-recurrent"),
    "ppo-halfcheetah": Case("ppo/halfcheetah", episodes=10),
    "deep-sea": Case("bootstrapped_dqn/deep_sea", seeds=FIVE_SEEDS, episodes=1, solved_at=0.9),
    "deep-sea-dqn": Case("bootstrapped_dqn/deep_sea", PLAIN_DQN, FIVE_SEEDS, episodes=1),
    "dqn-cartpole": Case("bootstrapped_dqn/cartpole", solved_at=499),
    "minatar-bdqn": Case(MINATAR, "", FIVE_SEEDS, 100),
    "minatar-bebu": Case(MINATAR, "ebu=true", FIVE_SEEDS, 100),
    "minatar-ob2i": Case(MINATAR, "ebu=true bonus=true", FIVE_SEEDS, 100),
    "pong": Case("bootstrapped_dqn/pong", episodes=5, stop_at=400_000),
    "pong-ob2i": Case("bootstrapped_dqn/pong-ob2i", seeds=(0,), episodes=5),
    "pong-plain-frames": Case("bootstrapped_dqn/pong", PLAIN_FRAMES, (0,), 5),
    "pong-ob2i-plain-frames": Case("bootstrapped_dqn/pong-ob2i", PLAIN_FRAMES, (0,), 5),
    "pong-one-step": Case("bootstrapped_dqn/pong", ONE_STEP, (0,), 5),
    "pong-bebu": Case("bootstrapped_dqn/pong", BACKWARD, (0,), 5),
    "pong-ob2i-published": Case("bootstrapped_dqn/pong", f"{BACKWARD} bonus=true", (0,), 5),
    "breakout-small": Case("bootstrapped_dqn/breakout-small", seeds=(0,), episodes=30),
    "breakout-small-ob2i": Case("bootstrapped_dqn/breakout-small-ob2i", seeds=(0,), episodes=30),
    "breakout": Case("bootstrapped_dqn/breakout", ATARI, (0,), 10),
    "breakout-ob2i": Case("bootstrapped_dqn/breakout-ob2i", ATARI, (0,), 10),
    "spread": Case("maddpg/simple_spread", episodes=200),
    "spread-classic": Case("maddpg/simple_spread-classic", episodes=200),
    "spread-discrete": Case("maddpg/simple_spread-discrete", episodes=200),
    "reference": Case("maddpg/simple_reference", episodes=200),
    "reference-classic": Case("maddpg/simple_reference", CLASSIC_WITH_MORE_STEPS, episodes=200),
    "words": Case("maddpg/simple_reference-discrete", episodes=200),
    "words-classic": Case(
        "maddpg/simple_reference-discrete", CLASSIC_WITH_MORE_STEPS, episodes=200
    ),
    "speaker-listener": Case("maddpg/simple_speaker_listener", seeds=FIVE_SEEDS, episodes=200),
    "tag": Case("maddpg/simple_tag", episodes=200),
    "whispers": Case("maddpg/whispers", seeds=tuple(range(10, 20)), episodes=200),
    "whispers-free": Case("maddpg/whispers", "relational.edge_cost=0", (10, 11, 12), 200),
}


def run(*arguments: object) -> tuple[str, float]:
    """A command's output and its processor time, which a busy machine hardly changes."""
    before = os.times()
    command = [sys.executable, str(CLI), *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout, sum(os.times()[2:4]) - sum(before[2:4])


def train_and_score(
    name: str, case: Case, seed: int, root: Path, minutes: float | None
) -> tuple[int, float, float]:
    """The steps, the score, and the processor seconds that this call trained for."""
    name = f"{name}-seed{seed}"
    start: list[object] = ["--config", case.preset] if case.preset else []
    start += ["--seed_everything", seed, "--name", name]
    start += [f"--model.{override}" for override in [*case.overrides.split(), "num_threads=1"]]
    if case.solved_at is not None:
        rule = {"monitor": "eval/return", "mode": "max", "patience": 10**6}
        stop = {
            "class_path": "EarlyStopping",
            "init_args": {**rule, "stopping_threshold": case.solved_at},
        }
        start += ["--trainer.callbacks", json.dumps(stop)]
    pattern = f"*/{name}/*/checkpoints/last.ckpt"
    if last := next(root.glob(pattern), None):
        start = ["--ckpt_path", last]
    if minutes:
        start += ["--trainer.max_time", json.dumps({"seconds": round(60 * minutes)})]
    _, seconds = run(
        "fit", *start, "--trainer.default_root_dir", root, "--trainer.max_steps", case.stop_at
    )
    last = next(root.glob(pattern))
    best = last.with_name("best.ckpt")
    table, _ = run("validate", "--ckpt_path", best, "--model.eval_episodes", case.episodes)
    score = float(re.findall(r"eval/return\s\W*?(-?\d\S*)", table)[-1])
    return json.loads((last.parent.parent / "summary.json").read_text())["steps"], score, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Train and score presets, on one thread each.")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--seeds", nargs="+", type=int, help="in place of each case's own")
    parser.add_argument("--root", type=Path, default=Path("logs/results"))
    parser.add_argument("--minutes", type=float, help="stop each run after this long")
    parser.add_argument("--set", nargs="+", default=[], help="more of the model's arguments")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    for name in arguments.cases or CASES:
        case = replace(CASES[name], overrides=" ".join([CASES[name].overrides, *arguments.set]))
        seeds = arguments.seeds or case.seeds
        results = []
        for seed in seeds:
            results.append(train_and_score(name, case, seed, arguments.root, arguments.minutes))
            print(name, "seed", seed, *results[-1], file=sys.stderr, flush=True)
        steps, scores, seconds = zip(*results, strict=True)
        cells = [
            name,
            " to ".join(f"{count:,}" for count in sorted({min(steps), max(steps)})),
            ", ".join(map(str, seeds)),
        ]
        cells += [", ".join(f"{score:.4g}" for score in scores)]
        cells += [f"{min(seconds):.0f} to {max(seconds):.0f} s"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
