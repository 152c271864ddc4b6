"""Reports on a study's table, as ``cli.py report`` does on the runs that it came from.

python benchmarks/draw_curves.py benchmarks/studies/cea.csv --out reports/cea
"""

import argparse
from pathlib import Path

from lit_rl.experiments.report.writing import report_on
from lit_rl.support.messages import UserError

from keep_curves import read_study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="A file that keep_curves.py wrote.")
    parser.add_argument("--out", type=Path, required=True, help="The folder for the report.")
    parser.add_argument("--env", help="Only the runs on this environment.")
    given = parser.parse_args()
    if not given.table.is_file():
        parser.error(f"there is no table {given.table}. They are in benchmarks/studies.")
    stored = read_study(given.table)
    if not (runs := [run for run in stored if given.env in (None, run.env)]):
        parser.error(f"choose --env from {', '.join(sorted({run.env for run in stored}))}.")
    try:
        print(report_on(runs, given.out))
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
