"""Which folder each run of a sweep has. Runs are known by their config.yaml, never by a name."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from lit_rl.experiments.sweep.marks import MARK, budget_of, has_completed, read_mark, write_mark
from lit_rl.experiments.sweep.plan import Variant
from lit_rl.settings.common import budget_name
from lit_rl.storage.bounded import read_stored
from lit_rl.storage.endings import was_stopped_by_callback
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.identity import identity, saved_config
from lit_rl.support.messages import UserError

LOCK = ".sweep.lock"
LOG = "output.log"


@dataclass(frozen=True)
class Run:
    variant: Variant
    seed: int
    path: Path

    @property
    def config(self) -> dict[str, Any]:
        return _seeded(self.variant, self.seed)

    @property
    def title(self) -> str:
        return f"{self.path} (seed {self.seed})"

    def is_complete(self) -> bool:
        """Whether it has spent its budget, or a callback or the Trainer's limit has ended it."""
        return has_completed(self.path, self.config)

    def was_stopped_by_callback(self) -> bool:
        folder = RunFolder(self.path)
        try:
            return was_stopped_by_callback(folder, self.config, read_stored(folder.summary))
        except (OSError, UserError, AttributeError, LookupError, TypeError, ValueError):
            return False  # fit then goes by the checkpoint

    def mark_complete(self) -> None:
        write_mark(self.path, budget_of(self.config))

    def check_folder(self) -> None:
        """Much can happen to a folder while its run waits."""
        saved = saved_config(self.path)
        if (
            saved is None
            or saved["seed_everything"] != self.seed
            or _settings(saved, self.variant.defaults) != _settings_of(self.variant)
            or not _has_room(self.variant, saved)
        ):
            raise UserError(
                f"The settings in {self.path} have changed since the sweep began. "
                "Run the sweep again, which gives this run a new folder."
            )


def claim_runs(variants: Sequence[Variant], seeds: Sequence[int]) -> list[Run]:
    """Find or make each run's folder. Seed by seed, so that half a sweep is worth a report."""
    runs: dict[tuple[int, int], Run] = {}
    places: dict[Path, dict[tuple[int, int], tuple[Variant, int]]] = defaultdict(dict)
    for index, variant in enumerate(variants):
        for turn, seed in enumerate(seeds):
            places[variant.folder.parent][turn, index] = variant, seed
    for parent, wanted in places.items():
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with FileLock(parent / LOCK):  # else two sweeps could both make the same run
                runs.update(zip(wanted, _claim(parent, list(wanted.values())), strict=True))
        except OSError as error:
            raise UserError(
                f"No run folder can be made in {parent} ({error.strerror}). "
                "Choose another with trainer.default_root_dir."
            ) from error
    return [runs[key] for key in sorted(runs)]


def twins_of(variants: Sequence[Variant]) -> list[Variant]:
    """For each variant, the first one that has the same runs, which may be itself."""
    first: dict[Hashable, Variant] = {}
    return [
        first.setdefault(
            (one.folder.parent, _settings_of(one), _frozen(budget_of(one.config))), one
        )
        for one in variants
    ]


def _claim(parent: Path, wanted: list[tuple[Variant, int]]) -> list[Run]:
    free = _stored_runs(parent, [variant for variant, _ in wanted])

    def take(variant: Variant, seed: int, fits: Callable[..., bool]) -> Path | None:
        alike = free[seed, _settings_of(variant)]
        for path, saved in sorted(alike.items(), key=lambda item: -total_steps(item[1])):
            if fits(variant, path, saved):
                del alike[path]
                return path
        return None

    # All exact matches first, so that no run is extended which this sweep wants as it is.
    exact = [take(variant, seed, _has_same_budget) for variant, seed in wanted]
    runs = []
    for (variant, seed), path in zip(wanted, exact, strict=True):
        path = path or take(variant, seed, _can_extend)
        runs.append(run := Run(variant, seed, path or _create(variant, seed)))
        if path and not run.is_complete() and run.was_stopped_by_callback():
            # A larger budget would not have kept it going. With it, the run stays among its seeds.
            RunFolder(path).write_config(run.config)
            run.mark_complete()
    return runs


def _stored_runs(
    parent: Path, variants: list[Variant]
) -> dict[tuple[int, Hashable], dict[Path, dict[str, Any]]]:
    """The configs of earlier sweeps' runs, by their seed and settings and then by their folder."""
    defaults = {variant.config["model"]["class_path"]: variant.defaults for variant in variants}
    found: dict[tuple[int, Hashable], dict[Path, dict[str, Any]]] = defaultdict(dict)
    for mark in sorted(parent.glob(f"*/version_*/{MARK}")):
        if (saved := saved_config(mark.parent)) is not None:
            settings = _settings(saved, defaults.get(str(saved["model"].get("class_path")), {}))
            found[saved["seed_everything"], settings][mark.parent] = saved
    return found


def _has_same_budget(variant: Variant, path: Path, saved: dict[str, Any]) -> bool:
    return budget_of(variant.config) == budget_of(saved)


def _can_extend(variant: Variant, path: Path, saved: dict[str, Any]) -> bool:
    """Under its own name only: short.yaml's runs are not the start of long.yaml's."""
    if path.parent != variant.folder or not _has_room(variant, saved):
        return False
    return RunFolder(path).last.exists() or not read_mark(path).get("completed")


def _create(variant: Variant, seed: int) -> Path:
    parent = variant.folder
    folder = RunFolder.create(parent.parent.parent, parent.parent.name, parent.name)
    write_mark(folder.path, None)
    folder.write_config(_seeded(variant, seed))
    return folder.path


def total_steps(config: dict[str, Any]) -> int:
    arguments = config["model"]["init_args"]
    return int(arguments.get(budget_name(arguments), 0))


def _seeded(variant: Variant, seed: int) -> dict[str, Any]:
    return {"seed_everything": seed, **variant.config}


def _has_room(variant: Variant, saved: dict[str, Any]) -> bool:
    """Whether the variant's budgets are as large as those of a stored run."""
    now, before = budget_of(variant.config), budget_of(saved)
    return all((now[name] or math.inf) >= (before[name] or math.inf) for name in now)


def _settings_of(variant: Variant) -> Hashable:
    return _settings(variant.config, variant.defaults)


def _settings(config: dict[str, Any], defaults: dict[str, Any]) -> Hashable:
    """A run's identity as a key, so that finding its like takes one look-up."""
    return _frozen(identity(config, defaults))


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, set):
        return frozenset(value)
    return math.nan if value != value else value  # one NaN, which in a key equals itself
