"""Whichever lit_rl is on the path, trained as ``timing.External`` asks. It uses public names only.

PYTHONPATH=CHECKOUT python benchmarks/other_checkout.py ALGORITHM ARGUMENTS_AS_JSON FOLDER
"""

import json
import sys
from typing import Any

from lightning import Callback, Trainer, seed_everything

import lit_rl


class Answering(Callback):
    needs_every_round = False

    def on_train_start(self, *args: Any) -> None:
        self.next_stop = int(input())

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        if trainer.global_step >= self.next_stop:
            print(f"\nsteps {trainer.global_step}", flush=True)
            self.next_stop = int(input())


def main(algorithm: str, arguments: str, folder: str) -> None:
    seed_everything(0, verbose=False)
    trainer = Trainer(default_root_dir=folder, accelerator="cpu", callbacks=Answering())
    trainer.fit(getattr(lit_rl, algorithm)(**json.loads(arguments)))


if __name__ == "__main__":
    main(*sys.argv[1:])
