"""Grouping runs into variants of one task, and naming each by what sets it apart."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lit_rl.experiments.report.runs import DUPLICATE, SCORED, FoundRun
from lit_rl.experiments.report.settings import Settings, as_text, default_settings, extension_names
from lit_rl.experiments.significance import Contest, contests
from lit_rl.experiments.statistics import Curve, Estimate, interquartile_mean, learning_curve

MOST_SHOWN = 16
LABEL_DIGITS = 4
AXES = ("steps", "seconds")


@dataclass(eq=False)
class SeedGroup:
    runs: list[FoundRun]
    """The scored ones: one for each seed."""
    left_out: list[FoundRun]
    name: str = ""
    """Its runs' ``--name``, where nothing else sets it apart from another variant."""
    label: str = ""
    letter: str = ""

    @property
    def class_path(self) -> str:
        return self.runs[0].class_path

    @cached_property
    def settings(self) -> Settings:
        return self.runs[0].settings | ({("--name",): self.name} if self.name else {})

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.label}"

    @cached_property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs]

    @property
    def missing_seeds(self) -> int:
        return len({run.seed for run in self.left_out} - {run.seed for run in self.runs})

    @cached_property
    def score(self) -> Estimate:
        return interquartile_mean(self.scores)

    @cached_property
    def curves(self) -> dict[str, Curve]:
        tables = [run.evaluations for run in self.runs]
        return {
            axis: learning_curve([(table[:, column], table[:, 2]) for table in tables])
            for column, axis in enumerate(AXES)
        }


@dataclass(eq=False)
class Comparison:
    """The variants of one task, scored by one metric."""

    env: str
    metric: str
    variants: list[SeedGroup]

    @property
    def is_crowded(self) -> bool:
        return len(self.variants) > MOST_SHOWN

    @cached_property
    def references(self) -> dict[str, float]:
        """The mean return of random play and of the baseline, over the runs that have them."""
        found = defaultdict(list)
        for run in (run for variant in self.variants for run in variant.runs):
            for label, value in run.references.items():
                found[label].append(value)
        return {label: sum(values) / len(values) for label, values in found.items()}

    @cached_property
    def ranked(self) -> list[SeedGroup]:
        return sorted(self.variants, key=lambda variant: -variant.score.value)

    @property
    def shown(self) -> list[SeedGroup]:
        """As many as a picture can hold."""
        return self.ranked[:MOST_SHOWN] if self.is_crowded else self.variants

    @cached_property
    def contests(self) -> dict[tuple[SeedGroup, SeedGroup], Contest]:
        """Every ordered pair, judged together so that chance alone seldom gives any a verdict."""
        results = contests([variant.scores for variant in self.variants])
        return {(self.variants[i], self.variants[j]): result for (i, j), result in results.items()}


def compare(runs: list[FoundRun]) -> list[Comparison]:
    """Also marks the runs that repeat another's settings and seed."""
    groups: dict[tuple[str, str], dict[Any, list[FoundRun]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for run in runs:
        if run.class_path:
            details = ", ".join(f"{name}={value}" for name, value in run.task.items())
            env = f"{run.env} ({details})" if details else run.env
            settings = frozenset((keys, as_text(value)) for keys, value in run.settings.items())
            groups[env, run.metric][run.class_path, settings].append(run)
    comparisons = []
    for (env, metric), alike in sorted(groups.items()):
        named = [pair for same in alike.values() for pair in _by_name(same).items()]
        variants = [variant for name, same in named if (variant := _variant_of(same, name)).runs]
        if variants:
            comparisons.append(Comparison(env, metric, _named(variants)))
    return comparisons


def _by_name(runs: list[FoundRun]) -> dict[str, list[FoundRun]]:
    """Runs of equal settings, parted by their names, since the code may have changed between them.

    Names that only tell the seeds apart part nothing.
    """
    named = defaultdict(list)
    for run in runs:
        own_seed = rf"[-_ ]?seed[-_ =]?0*{run.seed}(?!\d)"
        named[re.sub(own_seed, "", run.name, flags=re.IGNORECASE)].append(run)
    is_one_for_each_seed = len(named) == len(runs) == len({run.seed for run in runs})
    if len(named) == 1 or (is_one_for_each_seed and not any(run.is_swept for run in runs)):
        return {"": runs}
    return named


def _variant_of(runs: list[FoundRun], name: str) -> SeedGroup:
    by_seed: dict[Any, FoundRun] = {}
    for run in sorted(runs, key=lambda run: -run.written):
        if run.status == SCORED and (kept := by_seed.setdefault(run.seed, run)) is not run:
            run.status = DUPLICATE
            run.reason = f"the same settings and seed as {kept.shown_path}"
    scored = [by_seed[seed] for seed in sorted(by_seed)]
    return SeedGroup(scored, [run for run in runs if run.status != SCORED], name)


def differing_keys(variants: list[SeedGroup]) -> list[tuple[str, ...]]:
    """An extension's inner settings are compared only among those that have it on."""
    differing = []
    for keys in dict.fromkeys(keys for variant in variants for keys in variant.settings):
        able = [one.settings for one in variants if one.settings.get(keys[:-1], len(keys) == 1)]
        if len({as_text(own[keys]) if keys in own else None for own in able}) > 1:
            differing.append(keys)
    return differing


def _named(variants: list[SeedGroup]) -> list[SeedGroup]:
    """Labelled, lettered, and ordered with the plainest of each algorithm first."""
    classes = sorted({variant.class_path for variant in variants})
    short = {path: path.rpartition(".")[2] for path in classes}
    ordered = []
    for path in classes:
        name = short[path] if list(short.values()).count(short[path]) == 1 else path
        siblings = [variant for variant in variants if variant.class_path == path]
        keys, defaults = differing_keys(siblings), default_settings(path)
        shared = _shared_extensions(siblings, keys)
        traits = {one: shared + _traits(one.settings, keys, defaults) for one in siblings}
        siblings.sort(key=lambda one: _rank(traits[one]))
        labels = _labels(name, [traits[variant] for variant in siblings])
        for variant, label in zip(siblings, labels, strict=True):
            variant.label = label
        ordered += siblings
    uses = Counter(variant.label for variant in ordered)
    for index, variant in enumerate(ordered):
        variant.letter = chr(ord("A") + index % 26) + str(index // 26 or "")
        if uses[variant.label] > 1:
            variant.label += f" ({variant.letter})"
    return ordered


def _shared_extensions(
    siblings: list[SeedGroup], differing: list[tuple[str, ...]]
) -> list[tuple[str, Any]]:
    """Those that all have on. Without them a label would name another method."""
    first, varied = siblings[0], {keys[0] for keys in differing}
    on = [name for name in extension_names(first.class_path) if first.settings.get((name,))]
    return [(name, True) for name in on if name not in varied]


def _labels(name: str, traits: list[list[tuple[str, Any]]]) -> list[str]:
    """Rounded, with more digits only for variants that would else read the same."""

    def label(own: list[tuple[str, Any]], digits: int) -> str:
        parts = [key if on is True else f"{key}={as_text(_rounded(on, digits))}" for key, on in own]
        return " + ".join([name, *parts])

    labels = [label(own, LABEL_DIGITS) for own in traits]
    for digits in range(LABEL_DIGITS + 1, 18):
        uses = Counter(labels)
        labels = [
            label(own, digits) if uses[text] > 1 else text
            for own, text in zip(traits, labels, strict=True)
        ]
    return labels


def _rounded(value: Any, digits: int) -> Any:
    if isinstance(value, list):
        return [_rounded(item, digits) for item in value]
    if not isinstance(value, float):
        return value
    rounded = float(f"{value:.{digits}g}")
    # A gamma of 0.99999 is not one of 1.
    return _rounded(value, digits + 1) if rounded == 1 != value else rounded


def _traits(
    settings: Settings, differing: list[tuple[str, ...]], defaults: Settings
) -> list[tuple[str, Any]]:
    """What is off goes unsaid. So do defaults where several settings differ, to stay short."""
    traits = {}
    for keys in differing:
        value = settings.get(keys, False)
        usual = len(differing) > 1 and keys in defaults and defaults[keys] == value
        if value is True or not (value is False or usual or value == []):
            traits[keys] = value
    implied = {keys[:depth] for keys in traits for depth in range(1, len(keys))}
    return [(".".join(keys), value) for keys, value in traits.items() if keys not in implied]


def _rank(traits: list[tuple[str, Any]]) -> tuple[Any, ...]:
    """Numbers by size, so that 10 comes after 3."""
    return len(traits), [
        (name, value if isinstance(value, int | float) else 0, as_text(value))
        for name, value in traits
    ]
