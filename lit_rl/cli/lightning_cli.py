"""``fit``, ``validate`` and ``test`` on LightningCLI."""

import logging
import re
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, cast

import yaml
from lightning import Trainer, seed_everything
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from lit_rl.algorithms.hyperparameters import call_constructor
from lit_rl.algorithms.module import LearningModule
from lit_rl.cli import verbatim
from lit_rl.cli.help import RUN_COMMANDS, TRAINER_DEFAULTS
from lit_rl.cli.models import find_model
from lit_rl.cli.resolve import FOUND_BY_SETTINGS, TEXTS
from lit_rl.cli.unhonoured import refuse_for_a_resume
from lit_rl.driver.lightning.notices import say_evaluation
from lit_rl.driver.lightning.refusals import PRECISIONS, refuse_settings
from lit_rl.integration.cli import AdaptableCLI
from lit_rl.settings.arguments import arguments_of
from lit_rl.settings.checks import count
from lit_rl.settings.declaration import names_where
from lit_rl.settings.stored_forms import from_stored, to_stored
from lit_rl.settings.yaml_text import as_document
from lit_rl.storage.checkpoints import read_checkpoint
from lit_rl.storage.folder import DEFAULT_ROOT
from lit_rl.storage.identity import same_setting
from lit_rl.storage.launch import Launch
from lit_rl.support.messages import UserError, say
from lit_rl.support.seeding import SEED_RANGE

CHATTER = re.compile(r"[GTH]PU available: False|Restor(ing|ed all) states|Loaded model weights")
EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text",
    "dict": "a mapping",
    "list": "a list, such as [64, 64]",
    "Sequence": "a list, such as [64, 64]",
}


class Parser(LightningArgumentParser):
    apart: Mapping[str, Any] = {}
    """The settings that went round the parsing, in their stored forms. See ``verbatim``."""

    def dump(self, *args: Any, **kwargs: Any) -> str:
        text: str = super().dump(*args, **kwargs)
        if not self.apart:
            return text
        config = yaml.safe_load(text)
        arguments = config["model"].pop("init_args", {}) | self.apart["model"]
        if kwargs.get("skip_default"):
            arguments = {k: v for k, v in arguments.items() if k not in self.apart["at_default"]}
        config["model"] |= {"init_args": arguments} if arguments else {}
        config |= {name: value for name, value in self.apart.items() if name in TEXTS}
        # In another encoding, what is printed could not be read again as a config file.
        return as_document(config, only_ascii=sys.stdout.encoding not in ("utf-8", "UTF-8"))

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """In place of the usage and a tree of Union subtypes: the key, the value, what would do."""
        raise UserError(_plain_words(message)) from ex


def run(args: list[str]) -> None:
    try:
        RunCLI(args)
    except MisconfigurationException as error:
        raise UserError(str(error)) from error


class RunCLI(AdaptableCLI):
    def __init__(self, args: list[str]) -> None:
        for name in (
            "lightning.pytorch.utilities.rank_zero",
            "lightning.fabric.utilities.rank_zero",
        ):
            logging.getLogger(name).addFilter(_is_news)
        self._args = args
        super().__init__(
            LearningModule,
            subclass_mode_model=True,
            save_config_callback=None,  # the run writes its own, also outside the command line
            trainer_defaults=TRAINER_DEFAULTS,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_class=Parser,
        )

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        skipped = LightningCLI.subcommands()
        return {command: skipped[command] for command in RUN_COMMANDS}

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--name", type=str | None)
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
        parser.add_lightning_class_args(LearningModule, "model", subclass_mode=True)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        (text,) = (arg for arg in self._args if arg.startswith(verbatim.FLAG))
        apart = yaml.safe_load(text.removeprefix(verbatim.FLAG))
        command = self._args[0]
        cast(Parser, self.parser_of(command)).apart = apart
        self.config = parser.parse_args([arg for arg in self._args if arg is not text])
        self.config[command].name = apart.get("name")
        self.config[command].ckpt_path = apart.get("ckpt_path")
        self._verbatim = from_stored(apart["model"])

    def seed(self) -> None:
        seed = self.config[self.subcommand].seed_everything
        if isinstance(seed, bool):  # Lightning's "random" seed is always 0
            seed = secrets.randbelow(SEED_RANGE)
        count("seed_everything", seed, 0, SEED_RANGE - 1)
        seed_everything(seed, verbose=False)

    def instantiate_classes(self) -> None:
        settings = self.config[self.subcommand]
        parser = self.parser_of(self.subcommand)
        changed = yaml.safe_load(parser.dump(settings, skip_default=True)).get("trainer", {})
        self.model = self._build_model(settings.model)
        others = self.config.clone()
        others[self.subcommand].model = None
        self.config_init, self.datamodule = self.parser.instantiate(others), None
        root = Path(settings.trainer.default_root_dir or DEFAULT_ROOT).expanduser()
        drew_seed = isinstance(settings.seed_everything, bool)
        self.model.launch = Launch(settings.name, root, trainer=changed, drew_seed=drew_seed)
        try:
            self.trainer = self.instantiate_trainer(**_as_a_lone_task(settings.trainer))
        except (ValueError, TypeError) as error:
            raise UserError(f"trainer: {error}") from error
        # Now, before Lightning starts a process for each device.
        refuse_settings(self.trainer, self.model.obstacle_to_ranks())

    def _build_model(self, parsed: Any) -> Any:
        """Not by jsonargparse, which would bury a refusal in its own error."""
        cls = find_model(parsed.class_path)
        own = names_where(arguments_of(cls), lambda declared: declared.is_users)
        arguments = {k: v for k, v in parsed.init_args.as_dict().items() if k in own}
        model = call_constructor(cls, arguments | self._verbatim)
        for name in self._verbatim.keys() - parsed.init_args.as_dict().keys():
            if not same_setting(to_stored(self._verbatim[name]), to_stored(model.hparams[name])):
                say(f"{cls.__name__} sets {name} itself, to {model.hparams[name]!r}.")
        return model

    def before_fit(self) -> None:
        settings = self.config[self.subcommand]
        if settings.ckpt_path and settings.ckpt_path not in FOUND_BY_SETTINGS:
            checkpoint = read_checkpoint(path := Path(settings.ckpt_path).expanduser())
            refuse_for_a_resume(checkpoint, path, settings, to_stored(self.model.hparams))

    def before_validate(self) -> None:
        if not self.config[self.subcommand].ckpt_path:
            say("Without --ckpt_path, this evaluates an untrained policy.")

    def after_validate(self) -> None:
        if self.config[self.subcommand].verbose:
            say_evaluation({k: float(v) for k, v in self.trainer.callback_metrics.items()})

    before_test, after_test = before_validate, after_validate


def _as_a_lone_task(trainer: Any) -> dict[str, Any]:
    """Lightning refuses ``srun --ntasks``, taking the tasks for ranks of one run."""
    is_alone = str(trainer.devices) == "1" and trainer.num_nodes == 1 and not trainer.plugins
    return {"plugins": LightningEnvironment()} if is_alone and SLURMEnvironment.detect() else {}


def _plain_words(message: str) -> str:
    """Nested parsers call this from the inside out, each adding its key."""
    key = re.search(r'Parser key "([^"]+)"', message)
    if key is None:
        return message
    if inner := re.search(r"- (\S+ must be .*)", message):
        return f"{key[1]}.{inner[1]}"
    types = re.findall(r"Expected a <class '(?:\w+\.)*(\w+)'>", message)
    wanted = dict.fromkeys(EXPECTED[name] for name in types if name in EXPECTED)
    if key[1] == "trainer.precision":
        wanted = dict.fromkeys(PRECISIONS)
    value = re.search(r"(?:Got|Given) value: (.*)", message)
    return (
        f"{key[1]} must be {' or '.join(wanted)}, not {value[1]}." if wanted and value else message
    )


def _is_news(record: logging.LogRecord) -> bool:
    return not CHATTER.match(record.getMessage())
