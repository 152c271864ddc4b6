"""``estimate``: what a checkpoint's policy would earn, from a log alone."""

from dataclasses import replace
from typing import Any, cast

from lit_rl.cli.checkpoint_commands import checkpoint_parser, load_model
from lit_rl.cli.config_files import parse_flag
from lit_rl.support.messages import UserError, say


def main(args: list[str]) -> None:
    parser = checkpoint_parser("estimate")
    parser.add_argument(
        "--dataset",
        metavar="SOURCE",
        help="A log, as --model.dataset takes it. By default the one that the policy learned from.",
    )
    options, flags = parser.parse_known_args(args)

    from lit_rl.algorithms.base import Algorithm  # --help needs no torch
    from lit_rl.algorithms.offline.settings import OfflineSettings
    from lit_rl.experience.logs.sources import open_log
    from lit_rl.experiments.estimate.verdict import estimate
    from lit_rl.settings.declaration import turned_on

    model, _ = load_model(["estimate", *args], options.ckpt_path, flags, lambda _: False)
    if not isinstance(model, Algorithm) or model.spaces.agents:
        raise UserError(f"estimate is for the policy of one agent, not a {type(model).__name__}.")
    dataset = turned_on(getattr(model._settings, "dataset", None))
    given: Any = options.dataset and parse_flag(options.dataset, "dataset")
    if isinstance(given, dict) or (given and not dataset):
        dataset = turned_on(OfflineSettings(dataset=cast(Any, given)).dataset)
    elif given and dataset:  # another file with the same columns
        dataset = replace(dataset, source=options.dataset)
    if dataset is None:
        raise UserError("This policy did not learn from a log. Name one with --dataset.")
    if not (log := open_log(dataset)).has_rewards:
        raise UserError(
            f"{log.name} has no rewards. Name their column too: "
            "--dataset '{source: FILE, rewards: NAME, ...}'."
        )
    say(f"Estimating from {log.name}. It may take a minute.")
    say(str(estimate(model, log.steps(model.spaces))))
