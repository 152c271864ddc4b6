"""Copies what ``cli.py report`` reads of some runs, and nothing else.

python benchmarks/keep_curves.py logs/studies/cea-state docs/curves/cea-state
"""

import argparse
import csv
import shutil
from pathlib import Path

import yaml

from lit_rl.experiments.report.runs import RETURN, SCORED, find_runs
from lit_rl.runs.folder import RunFolder


def keep(source: Path, target: Path) -> None:
    for run in find_runs([source], unfinished=True):
        if run.status != SCORED:
            print(f"Left out {run.shown_path}: {run.reason}.")
            continue
        old, new = RunFolder(run.path), RunFolder(target / run.path.relative_to(source))
        new.path.mkdir(parents=True, exist_ok=True)
        config = yaml.safe_load(old.config.read_text())
        config.get("trainer", {}).pop("default_root_dir", None)
        new.config.write_text(yaml.safe_dump(config, default_flow_style=True, sort_keys=False))
        shutil.copyfile(old.summary, new.summary)
        with old.metrics.open() as whole, new.metrics.open("w") as kept:
            columns = [*dict.fromkeys(["step", RETURN, run.metric, "time/seconds"])]
            writer = csv.DictWriter(kept, columns, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(row for row in csv.DictReader(whole) if row.get(RETURN))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    keep(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
