"""Whether a Trainer's devices were asked for, which Lightning forgets as it builds the Trainer."""

from typing import Any

from lightning import Trainer
from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector

resolve_auto = _AcceleratorConnector._set_devices_flag_if_auto_passed


def note_request(connector: Any) -> None:
    """Remember whether the user named devices or a strategy. It changes nothing else."""
    connector.was_asked = (connector._devices_flag, connector._strategy_flag) != ("auto", "auto")
    resolve_auto(connector)


# At import, since a Trainer is built before any model can reach it.
_AcceleratorConnector._set_devices_flag_if_auto_passed = note_request  # type: ignore[method-assign,assignment]


def takes_all_devices_unasked(trainer: Trainer) -> bool:
    """Also true where that is unknown, for a Trainer that was built before this was imported."""
    connector = trainer._accelerator_connector
    takes_all = 1 < trainer.num_devices == trainer.accelerator.auto_device_count()
    could_be_default = trainer.num_nodes == 1 and connector._strategy_flag == "ddp"
    return takes_all and could_be_default and not getattr(connector, "was_asked", False)
