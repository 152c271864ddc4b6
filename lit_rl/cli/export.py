"""``export``: a checkpoint's policy as ONNX, or as C."""

from pathlib import Path

from lit_rl.cli.checkpoint_commands import checkpoint_parser, load_model
from lit_rl.support.messages import say


def main(args: list[str]) -> None:
    parser = checkpoint_parser("export")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="policy.onnx, or policy.c."
    )
    parser.add_argument("--agent", metavar="NAME", help="For MAPPO: this agent's policy alone.")
    options, flags = parser.parse_known_args(args)
    path, out = options.ckpt_path, options.out.expanduser()

    from lit_rl.experiments.export.normalization import needs_environment  # --help needs no torch
    from lit_rl.experiments.export.writing import export_policy, refuse_name

    refuse_name(path, out)
    model, checkpoint = load_model(["export", *args], path, flags, needs_environment)
    say(export_policy(model, checkpoint, path, out, options.agent))
