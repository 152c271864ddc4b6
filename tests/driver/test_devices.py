"""Several devices are used only where they were asked for. CPUs stand in for GPUs here."""

import pytest
from lightning.pytorch.accelerators import CPUAccelerator

from lit_rl.cli import main
from lit_rl.driver.lightning.refusals import refuse_settings
from lit_rl.support.messages import UserError
from tests.support import trainer
from tests.tiny_runs import fit_command, run_folders, summary


@pytest.fixture(autouse=True)
def four_devices(monkeypatch):
    monkeypatch.setattr(CPUAccelerator, "auto_device_count", staticmethod(lambda: 4))


def test_a_bare_trainer_that_would_take_them_all_is_refused():
    with pytest.raises(UserError, match=r"all 4 GPUs.*devices=1"):
        refuse_settings(trainer(), None)


@pytest.mark.parametrize(
    "asked, count", [({"devices": 1}, 1), ({"devices": 4}, 4), ({"strategy": "ddp"}, 4)]
)
def test_what_was_asked_for_is_used(asked, count):
    refuse_settings(made := trainer(**asked), None)
    assert made.num_devices == count


def test_the_command_line_takes_one_and_refuses_auto(capsys):
    with pytest.raises(SystemExit):
        main(fit_command("--trainer.devices", "auto"))
    assert "--trainer.devices 1" in capsys.readouterr().err and not run_folders()
    main(fit_command())
    (folder,) = run_folders()
    assert summary(folder) and not (folder / "checkpoints" / "replay-rank1").exists()
