"""The settings that ``--ckpt_path`` brings, each checked before the parser sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lit_rl.algorithms.module import LearningModule, stored_class
from lit_rl.settings.stored_forms import from_stored
from lit_rl.settings.yaml_text import as_flag_text
from lit_rl.storage import trust
from lit_rl.storage.checkpoints import KEY, read_checkpoint
from lit_rl.storage.launch import command
from lit_rl.storage.reopening import log_roots, resumed_trainer_settings
from lit_rl.support.messages import UserError

PARSERS_OWN = ("class_path", "init_args", "dict_kwargs")


@dataclass
class SavedSettings:
    path: Path
    words: Sequence[str]
    """The command that the user typed, which a refusal repeats with one more flag."""
    is_given: Callable[[str], bool]
    """Whether the user passes a setting now, which then needs no trust."""

    def __post_init__(self) -> None:
        self.checkpoint = read_checkpoint(self.path)

    def model_class(self) -> type[LearningModule]:
        class_path = self.checkpoint[KEY]["class_path"]
        return stored_class(self.checkpoint, self._again("model", class_path))

    def arguments(self, cls: type, only: Callable[[str], bool] = bool) -> dict[str, Any]:
        saved = self.checkpoint["hyper_parameters"]
        stored = {name: from_stored(saved[name]) for name in saved if only(name)}
        return self._vetted("model", stored, partial(trust.vet_argument, cls))

    def config(self, cls: type) -> dict[str, Any]:
        header, arguments = self.checkpoint[KEY], self.arguments(cls)
        needs_env = arguments.get("env", "") is None and "dataset" not in arguments
        if needs_env and not self.is_given("model.env"):
            raise UserError(
                "This run's env was a function, which a checkpoint cannot hold. Give an id with "
                f"--model.env, or in Python use lit_rl.load({str(self.path)!r}, env=make_env)."
            )
        config = {"seed_everything": int(header["seed"]), "model": arguments}
        if self.words[0] == "fit":
            trainer = resumed_trainer_settings(header["trainer"], self.path)
            roots = log_roots(self.path)
            vet = partial(trust.vet_trainer_setting, bases=trust.TRAINERS_PARTS, roots=roots)
            name = header["name"] and str(header["name"])
            config.update(name=name, trainer=self._vetted("trainer", trainer, vet))
        return config

    def _vetted(
        self, section: str, stored: Mapping[str, Any], vet: Callable[[str, Any], None]
    ) -> dict[str, Any]:
        kept = {}
        for name, value in stored.items():
            if not str(name).isidentifier() or name in PARSERS_OWN:
                raise UserError(
                    f"{self.path} holds a setting named {name!r}, which fit never writes."
                )
            try:
                vet(name, value)
                kept[name] = value
            except trust.Distrusted as reason:
                if not self.is_given(flag := f"{section}.{name}"):
                    raise trust.refusal(name, reason, self._again(flag, value)) from None
        return kept

    def _again(self, flag: str, value: Any) -> str:
        """First among the flags, so that those which change a part of it still do."""
        return command(self.words[0], f"--{flag}", as_flag_text(value), *self.words[1:])
