"""``play``: a person against a checkpoint's policy."""

import secrets

from lit_rl.cli.checkpoint_commands import checkpoint_parser, load_model


def main(args: list[str]) -> None:
    parser = checkpoint_parser("play")
    parser.add_argument("--side", help="Yours: first (the default), second, or an agent's name.")
    parser.add_argument("--seed", type=int, help="For the game's own chance. By default a new one.")
    options, flags = parser.parse_known_args(args)

    from lit_rl.experiments.playing import play_game  # --help needs no torch

    model, _ = load_model(["play", *args], options.ckpt_path, flags, opens_environment=bool)
    play_game(model, options.side, secrets.randbits(31) if options.seed is None else options.seed)
