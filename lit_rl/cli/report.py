"""``report``: compare the runs under some folders."""

import argparse
from pathlib import Path

from lit_rl.cli import COMMANDS
from lit_rl.support.messages import say


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lit-rl report", description=COMMANDS["report"], allow_abbrev=False
    )
    parser.add_argument(
        "folders", type=Path, nargs="+", metavar="DIR", help="A run, or a folder with runs in it."
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="The folder for index.html and the PNG and CSV files.",
    )
    parser.add_argument(
        "--unfinished",
        action="store_true",
        help="Score runs that are short of their budget too, at their latest evaluation.",
    )
    options = parser.parse_intermixed_args(args)
    from lit_rl.experiments.report.writing import write_report  # --help need not wait for it

    folders = [folder.expanduser() for folder in options.folders]
    say(write_report(folders, options.out.expanduser(), options.unfinished))
