"""``check``: try an environment."""

from lit_rl.cli import COMMANDS
from lit_rl.cli.models import described, find_model
from lit_rl.cli.resolve import model_settings
from lit_rl.settings.arguments import refuse_unknown
from lit_rl.settings.declaration import declared_in
from lit_rl.settings.learning import AlgorithmSettings
from lit_rl.settings.task import TaskSettings
from lit_rl.storage.launch import command
from lit_rl.support.messages import say

NAMES = [*declared_in(TaskSettings), "eval_episodes", "dataset"]


def main(args: list[str]) -> None:
    if {"-h", "--help"} & set(args):
        say("usage: lit-rl check (--model.env ID | --model.dataset FILE) [--FLAG VALUE ...]\n")
        say(f"{COMMANDS['check']}\n")
        say("Takes --config, --model NAME to ask about one algorithm, and as fit does:")
        return say("\n".join(f"  --model.{name}" for name in NAMES))
    given, flagged = model_settings(args)
    if model := (name := given.pop("class_path", None)) and described(name):
        refuse_unknown("The model", given, model.arguments)
    else:
        refuse_unknown("check", flagged, NAMES)

    from lit_rl.experiments.checkup import Checkup  # --help needs no torch

    if "dataset" in given:
        from lit_rl.experiments.log_checkup import log_findings

        arguments = given if model else {k: given[k] for k in NAMES if k in given}
        findings = log_findings(find_model(model.class_path if model else "lit_rl.BC")(**arguments))
    elif model:
        findings = Checkup.of_model(find_model(model.class_path)(**given)).findings()
    else:
        settings = AlgorithmSettings(**{k: given[k] for k in NAMES if k in given})
        findings = Checkup.of_task(settings, says_masks="action_masks" in given).findings()
    for subject, text in findings:
        say(f"{subject:<18}{text}")
    say(f"Train with: {command('fit', *args)}")
