"""From what the user typed to arguments that LightningCLI takes.

The model's class goes first, then the checkpoint's settings, then the user's own in their order.
Names are checked here, since jsonargparse offers no nearest one and would first need torch.
"""

from functools import partial
from pathlib import Path
from typing import Any

from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.cli import verbatim
from lit_rl.cli.config_files import SUFFIXES, is_quoted, parse_flag, read_config, with_its_bases
from lit_rl.cli.help import OPTIONS, command_help, describe
from lit_rl.cli.models import Described, described, given_class
from lit_rl.cli.trainer_arguments import trainer_arguments
from lit_rl.settings.arguments import Arguments, defaults_of, refuse_unknown
from lit_rl.settings.common import COMMON
from lit_rl.settings.declaration import declared_in
from lit_rl.settings.stored_forms import from_stored, simplified, to_stored
from lit_rl.settings.yaml_text import as_line
from lit_rl.support.messages import UserError, did_you_mean, say

TRAINER_COUNTS = ("max_steps", "min_steps", "max_epochs", "min_epochs", "log_every_n_steps")
FOUND_BY_SETTINGS = ("best", "last")
TEXTS = ("name", "ckpt_path")
UNNAMED = COMMON | {"dataset": declared_in(SETTINGS_BY_NAME["BC"])["dataset"]}
"""The arguments whose forms are known before an algorithm is."""

Option = tuple[str, Any]
"""A flag without its dashes, and its text; for ``config``, the mapping that it holds."""


def resolve(command: str, args: list[str]) -> list[str]:
    if {"-h", "--help"} & set(args):
        print(command_help(command))
        raise SystemExit(0)
    options = _split(args)
    for flag, value in options:
        if flag == "model.help":
            print(describe([value] if value else SETTINGS_BY_NAME))
            raise SystemExit(0)
    checkpoint, class_name = _last(options, "ckpt_path"), _last(options, "model.class_path")
    if _flags(options).get("weights_only") is False:
        raise UserError("weights_only cannot be false: a checkpoint never runs code. Leave it out.")
    if checkpoint and checkpoint not in FOUND_BY_SETTINGS:
        from lit_rl.cli.saved_settings import SavedSettings
        from lit_rl.cli.unhonoured import refuse_for_scoring

        path = Path(str(checkpoint)).expanduser()
        saved = SavedSettings(path, [command, *args], partial(_is_given, options.copy()))
        cls = given_class(str(class_name)) if class_name else saved.model_class()
        class_name = class_name or saved.checkpoint["lit_rl"]["class_path"]
        if command != "fit":
            refuse_for_scoring(command, saved.checkpoint, path, _flags(options))
        options.insert(0, ("config", config := saved.config(cls)))
        if _last(options, "model.image_layout") == "auto":  # which is as the checkpoint has it
            layout = config["model"].get("image_layout", "auto")
            options.append(("config", {"model": {"image_layout": layout}}))
    if not class_name and _names_a_task(options):
        return resolve(command, with_the_choice(args))
    if not class_name:
        _check_top_level([flag.partition(".")[0] for flag, _ in options], {})
        if configs := [value for flag, value in options if flag == "config"]:
            _check_top_level([key for config in configs for key in config], {})
            raise UserError(
                "The config names no algorithm. Set model.class_path, or add --model SAC."
            )
        raise UserError(
            "Say what to run: --model.env ID, --model.dataset FILE, --config FILE, --model SAC, "
            "or --ckpt_path FILE."
        )
    model = described(str(class_name))
    return [f"--model={model.class_path}", *_for_the_parser(options, model)]


def _names_a_task(options: list[Option]) -> bool:
    return any(_last(options, f"model.{key}") for key in ("env", "dataset", "dataset.source"))


def with_the_choice(args: list[str]) -> list[str]:
    """Where they name a task and no algorithm, ours goes first, with its settings."""
    options = _split(args)
    if _last(options, "model.class_path") or not _names_a_task(options):
        return args
    _check_top_level([flag.partition(".")[0] for flag, _ in options], {})
    given, _ = _gathered([one for one in options if one[0].split(".")[0] in ("model", "config")])
    refuse_unknown(
        "The model", given, {k for one in SETTINGS_BY_NAME.values() for k in declared_in(one)}
    )
    from lit_rl.experiments.choice import choose

    choice = choose(given)
    # A comment, since what --print_config prints must stay a config.
    say("# " * any(flag == "print_config" for flag, _ in options) + choice.reasons)
    chosen = {"model": {"class_path": choice.algorithm, "init_args": choice.arguments}}
    return [f"--config={as_line(chosen)}", *args]


def _for_the_parser(options: list[Option], model: Described) -> list[str]:
    arguments, resolved = verbatim.ModelArguments(model.arguments), []
    for flag, value in options:
        section, _, key = flag.partition(".")
        if flag == "config":
            given = {k: v for k, v in value.get("model", {}).items() if k != "class_path"}
            for name, item in given.items():
                _refuse_unknown_keys(name, item, model)
                arguments.set(name, item)
            given = {k: v for k, v in given.items() if arguments.is_for_the_parser(k)}
            config = {name: item for name, item in value.items() if name not in TEXTS}
            value = as_line(_clean_config(config | {"model": given}, model))
        elif flag in (*TEXTS, "model.class_path"):
            continue
        else:
            if section == "model" and value is not None:
                _refuse_unknown_keys(key, from_stored(parse_flag(value, flag)), model)
                arguments.set_from_flag(key, value)
                if not arguments.is_for_the_parser(key):
                    continue
            value = _clean_flag(flag, value, model)
        resolved.append(f"--{flag}" if value is None else f"--{flag}={value}")
    texts = {name: str(text) for name in TEXTS if (text := _last(options, name))}
    kept, defaults = to_stored(arguments.verbatim()), defaults_of(model.arguments)
    values = to_stored(arguments.all()) | kept
    at_default = [name for name, usual in defaults.items() if values.get(name, usual) == usual]
    apart = {**texts, "model": kept, "at_default": at_default}
    return [verbatim.FLAG + as_line(apart), *resolved]


def named_in(args: list[str]) -> tuple[str | None, set[str]]:
    """The algorithm that these flags and files name, and the arguments that they set."""
    options, keys = _split(args), list[str]()
    for flag, value in options:
        keys += value.get("model", {}) if flag == "config" else [flag.removeprefix("model.")]
    names = {key.removesuffix("+").partition(".")[0] for key in keys}
    return _last(options, "model.class_path"), names - {"class_path"}


def gives_whole(args: list[str], key: str) -> bool:
    return _is_given(_split(args), key)


def model_settings(
    args: list[str], below: dict[str, Any] | None = None
) -> tuple[dict[str, Any], set[str]]:
    """The model's arguments without LightningCLI, and the names of those given as flags.

    They are laid over the arguments ``below``.
    """
    return _gathered([("config", {"model": below or {}}), *_split(args)])


def _gathered(options: list[Option]) -> tuple[dict[str, Any], set[str]]:
    class_path, flagged = _last(options, "model.class_path"), set()
    arguments = verbatim.ModelArguments(described(class_path).arguments if class_path else UNNAMED)
    for flag, value in options:
        section, _, key = flag.partition(".")
        if flag == "config":
            for name, item in value.get("model", {}).items():
                arguments.set(name, item)
        elif section == "model" and key:
            flagged.add(key.removesuffix("+").partition(".")[0])
            arguments.set_from_flag(key, value)
        else:
            raise UserError(f"There is no option '{flag}' here. Use --model.NAME or --config.")
    return arguments.all(), flagged


def _split(args: list[str]) -> list[Option]:
    options: list[Option] = []
    remaining = ["--config" if arg == "-c" else arg for arg in reversed(args)]
    while remaining:
        arg = remaining.pop()
        if not arg.startswith("--"):
            raise UserError(
                f"'{arg}' belongs to no option. Name an environment with --model.env, write a list "
                "as '[64, 64]', and quote a value that has spaces."
            )
        flag, equals, text = arg[2:].partition("=")
        value = text if equals else None
        if not equals and remaining and not remaining[-1].startswith("--"):
            value = remaining.pop()
        if value is None and flag != "print_config" and not flag.endswith(".help"):
            raise UserError(f"--{flag} needs a value, such as a number or true.")
        if flag == "config":
            configs = with_its_bases(read_config(str(value)))
            options += [(flag, _as_given(_nested(config))) for config in configs]
        else:
            options.append(_as_option(flag, value))
    return options


def _as_option(flag: str, value: Any) -> Option:
    if flag in ("model", "trainer") and (value.startswith("{") or value.endswith(SUFFIXES)):
        return "config", _as_given(_nested({flag: read_config(value)}))
    if flag == "model":
        return "model.class_path", value
    if flag in TEXTS:
        parsed = parse_flag(value, flag)
        return flag, parsed if parsed is None or is_quoted(value) else value
    return flag.replace("model.init_args.", "model."), value


def _as_given(config: dict[str, Any]) -> dict[str, Any]:
    """With the tuples, arrays and paths that a run's config.yaml holds in their stored forms."""
    if "model" in config:
        config["model"] = {key: from_stored(value) for key, value in config["model"].items()}
    return config


def _nested(config: dict[Any, Any]) -> dict[str, Any]:
    """Dotted keys as sections, and the model's arguments beside its ``class_path``."""
    nested: dict[str, Any] = {}
    for key, value in config.items():
        section, dot, rest = str(key).partition(".")
        if section not in ("model", "trainer"):
            nested[str(key)] = value
            continue
        if dot:
            value = {rest.removeprefix("init_args."): value}
        elif section == "model" and isinstance(value, str):
            value = {"class_path": value}
        value = _mapping(section, value)
        arguments = _mapping("model.init_args", value.pop("init_args", None))
        nested[section] = {**nested.get(section, {}), **value, **arguments}
    return nested


def _mapping(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise UserError(f"{name} must be a mapping of arguments, not {value!r}.")
    return {str(key): item for key, item in (value or {}).items()}


def _last(options: list[Option], key: str) -> Any:
    """The value that wins, from a flag or a file."""
    section, _, name = key.rpartition(".")
    for flag, value in reversed(options):
        if flag == key:
            return None if value == "null" and key not in TEXTS else value
        if flag == "config" and key in TEXTS and key in value:
            return value[key]
        if flag == "config" and (found := (value.get(section, {}) if section else value).get(name)):
            return found
    return None


def _flags(options: list[Option]) -> dict[str, Any]:
    """The values of the flags outside the model, without what files say."""
    return {
        flag: text if flag in TEXTS or text is None else _whole(parse_flag(text, flag))
        for flag, text in options
        if flag.partition(".")[0] not in ("config", "model")
    }


def _is_given(options: list[Option], key: str) -> bool:
    """Whether the user gives the whole of a setting."""
    section, _, name = key.partition(".")
    return any(f == key or (f == "config" and name in v.get(section, {})) for f, v in options)


def _clean_config(config: dict[str, Any], model: Described) -> dict[str, Any]:
    _check_top_level(config, model.arguments)
    cleaned = dict(config)
    for section in {"model", "trainer"} & set(config):
        cleaned[section] = {k: _clean_value(section, k, v) for k, v in config[section].items()}
    return cleaned | {"model": {"class_path": model.class_path, "init_args": cleaned["model"]}}


def _clean_flag(flag: str, text: str | None, model: Described) -> str | None:
    section, _, key = flag.partition(".")
    _check_top_level([section], model.arguments)
    value = text and parse_flag(text, flag)
    if not key or text is None or key.endswith("help"):
        return text
    cleaned = _clean_value(section, key, from_stored(value))
    if isinstance(cleaned, str):
        return cleaned
    return text if repr(cleaned) == repr(value) else as_line(cleaned)


def _check_top_level(keys: Any, arguments: Arguments) -> None:
    in_sections = [f"model.{name}" for name in arguments]
    in_sections += [f"trainer.{name}" for name in trainer_arguments()]
    for key in keys:
        if key not in OPTIONS:
            exact = [name for name in in_sections if name.endswith(f".{key}")]
            hint = f" Did you mean {exact[0]}?" if exact else ""
            hint = hint or did_you_mean(key, [*OPTIONS, "extends", *in_sections])
            raise UserError(f"There is no option '{key}'.{hint}")


def _refuse_unknown_keys(key: str, value: Any, model: Described) -> None:
    name, _, field = key.removesuffix("+").partition(".")
    refuse_unknown(model.name, [name], model.arguments)
    if extension := model.arguments[name].extension:
        given = [field] if field else value if isinstance(value, dict) else []
        refuse_unknown(name, given, declared_in(extension))


def _clean_value(section: str, key: str, value: Any) -> Any:
    """Turn ``1e6`` into the count that it means."""
    if section != "trainer":
        return _whole(simplified(value))
    refuse_unknown(
        "trainer", [name := key.removesuffix("+").partition(".")[0]], trainer_arguments()
    )
    return _whole(value) if name in TRAINER_COUNTS else value


def _whole(value: Any) -> Any:
    """jsonargparse refuses ``1e6`` for an int."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
