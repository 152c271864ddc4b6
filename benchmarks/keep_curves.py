"""Adds the curves of some runs to a study's table, which draw_curves.py reports on.

    python benchmarks/keep_curves.py logs/studies/cea benchmarks/studies/cea.csv

The table has a row for each run, and a run that it holds already is replaced. A run's steps,
seconds and scores are lists, parted by spaces. An empty "settings" is that of the row above.
"""

import argparse
import csv
import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from lit_rl.experiments.report.runs import SCORED, FoundRun, find_runs, left_out_lines
from lit_rl.experiments.report.settings import learning_settings
from lit_rl.experiments.report.variants import compare
from lit_rl.support.files import write_text
from lit_rl.support.messages import UserError

TEXTS = ("env", "class_path", "name", "metric", "reason")
FLAGS = ("ended_early", "is_swept", "env_is_function")
CURVE = ("steps", "seconds", "scores")
COLUMNS = ("run", "seed", *TEXTS, "flags", *CURVE, "task", "settings")
KEY_SEPARATOR = "/"


def read_study(table: Path) -> list[FoundRun]:
    """The runs of a table, as a report would have found them in their folders."""
    runs, stored = [], dict[str, Any]()
    csv.field_size_limit(2**30)
    with table.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            stored = json.loads(row["settings"]) if row["settings"] else stored
            run = FoundRun(Path(row["run"]), seed=int(row["seed"]), task=json.loads(row["task"]))
            vars(run).update({name: row[name] for name in TEXTS})
            vars(run).update({name: name in row["flags"].split() for name in FLAGS})
            # An argument that is newer than the table counts as its default.
            run.settings = learning_settings(run.class_path, {}, {})
            run.settings |= {tuple(key.split(KEY_SEPARATOR)): stored[key] for key in stored}
            run.evaluations = np.array([row[name].split() for name in CURVE], float).T
            runs.append(run)
    return runs


def write_study(table: Path, runs: list[FoundRun]) -> None:
    text, above = io.StringIO(), None
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for run in sorted(runs, key=lambda run: run.path):
        settings = {KEY_SEPARATOR.join(keys): value for keys, value in run.settings.items()}
        writer.writerow(
            [
                *(run.path.as_posix(), run.seed, *(getattr(run, name) for name in TEXTS)),
                " ".join(name for name in FLAGS if getattr(run, name)),
                *(" ".join(f"{value:.15g}" for value in column) for column in run.evaluations.T),
                json.dumps(run.task),
                "" if settings == above else json.dumps(settings, separators=(",", ":")),
            ]
        )
        above = settings
    table.parent.mkdir(parents=True, exist_ok=True)
    write_text(table, text.getvalue())


def keep(source: Path, table: Path, unfinished: bool = False) -> None:
    found = find_runs([source], unfinished)
    for run in found:
        run.path = Path(*run.path.resolve().parts[-3:])  # the environment, the name, the version
    if len({run.path for run in found}) < len(found):
        raise UserError(f"{source} holds several log roots with the same runs. Name one of them.")
    scored = {run.path for run in found if run.status == SCORED}
    earlier = read_study(table) if table.exists() else []
    runs = [*(run for run in earlier if run.path not in scored), *found]
    compare(runs)  # marks the older of two runs with the same settings and seed
    for line in left_out_lines(runs):
        print(line)
    if not scored:
        raise UserError(f"No run under {source} can be scored. --unfinished keeps those under way.")
    write_study(table, kept := [run for run in runs if run.status == SCORED])
    print(f"{table} holds {len(kept)} runs.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="A folder with runs in it.")
    parser.add_argument("table", type=Path, help="The study's CSV file, new or not.")
    parser.add_argument("--unfinished", action="store_true", help="Keep such runs too.")
    try:
        keep(**vars(parser.parse_args()))
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
