"""``--help`` of ``fit``, ``validate`` and ``test``, from the arguments' declarations.

jsonargparse's own needs torch imported, and shows one algorithm at a time.
"""

import json
import re
import textwrap
from collections.abc import Iterable

from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.cli.models import described
from lit_rl.cli.trainer_arguments import trainer_arguments
from lit_rl.settings.arguments import Arguments
from lit_rl.settings.declaration import REQUIRED, declared_in

WIDTH = 100
RUN_COMMANDS = {
    "fit": "Train on a task, with settings chosen for it unless you name them; or resume a run.",
    "validate": "Evaluate the checkpoint that --ckpt_path names, on fresh episodes.",
    "test": "The same on a third set of episodes, to report once all choices are made.",
}
OPTIONS = {
    "help": "Show this and exit; also -h.",
    "config": "A YAML file, a preset such as sac/pendulum, or YAML in braces; also -c. Later "
    "files and flags win.",
    "print_config": "Print all the settings as YAML and exit. With =skip_default, only those "
    "that differ from their defaults.",
    "model": "An algorithm's name, your own as my_module.MyAlgorithm, or a file with this section. "
    "Without it and a config, --model.env alone has the algorithm chosen.",
    "trainer": "A file with this section. Where one of its arguments takes a class, a flag such "
    "as --trainer.logger.help CSVLogger explains that class.",
    "seed_everything": "The run's seed. By default a random one, which config.yaml records.",
    "name": "The run's folder under its environment's. By default the algorithm and its "
    "extensions.",
    "ckpt_path": "A checkpoint, whose settings apply unless you give others; or best or last, of "
    "the newest run with the settings that you give.",
    "weights_only": "Lightning's flag. Loading is always weights-only, and false is refused.",
    "verbose": "For validate and test: false leaves out the table of results.",
}
TRAINER_DEFAULTS = {"devices": 1, "enable_model_summary": False}


def command_help(command: str) -> str:
    lines = [f"usage: lit-rl {command} [--FLAG VALUE ...]", "", RUN_COMMANDS[command], ""]
    lines += ["Options:", *(_entry(f"--{name}", text) for name, text in OPTIONS.items())]
    lines += ["", "Arguments of Lightning's Trainer:"]
    for flag, text, default in _arguments(trainer_arguments(), "--trainer"):
        if (name := flag.removeprefix("--trainer.")) in TRAINER_DEFAULTS:
            default = json.dumps(TRAINER_DEFAULTS[name])
        text = re.sub(r" ?Default: ``.*?``\.?", "", text)  # Lightning's, which may not be ours
        lines.append(_entry(flag, f"{text} (default: {default})"))
    return "\n".join([*lines, "", describe(SETTINGS_BY_NAME)])


def describe(names: Iterable[str]) -> str:
    """Arguments grouped by the algorithms that take them, with each one's defaults."""
    defaults: dict[tuple[str, str], dict[str, str]] = {}
    lines = ["Algorithms (--model NAME; --model.help NAME shows one alone):"]
    for model in map(described, names):
        lines.append(f"  {model.name:<17}{model.summary}")
        for flag, text, default in _arguments(model.arguments, "--model"):
            defaults.setdefault((flag, text), {})[model.name] = default
    groups: dict[str, list[str]] = {}
    for (flag, text), by_model in defaults.items():
        each = "; ".join(f"{name} {default}" for name, default in by_model.items())
        default = each if len(set(by_model.values())) > 1 else next(iter(by_model.values()))
        entry = _entry(flag, f"{text} (default: {default})")
        groups.setdefault(", ".join(by_model), []).append(entry)
    for owners in sorted(groups, key=lambda names: -names.count(",")):
        lines += ["", f"Arguments of {owners}:", *groups[owners]]
    return "\n".join(lines)


def _entry(flag: str, text: str) -> str:
    return f"  {flag}\n{textwrap.indent(textwrap.fill(text, WIDTH - 6), ' ' * 6)}"


def _arguments(arguments: Arguments, prefix: str) -> Iterable[tuple[str, str, str]]:
    """Each flag with its help and its default."""
    for name, declared in arguments.items():
        is_required = declared.default is REQUIRED
        default = "required" if is_required else json.dumps(declared.default, default=str)
        has_limit = declared.at_most and float not in declared.kinds
        limit = f" At most {declared.at_most:,}." if has_limit else ""
        yield f"{prefix}.{name}", declared.help + limit, default
        if declared.extension:
            yield from _arguments(declared_in(declared.extension), f"{prefix}.{name}")
