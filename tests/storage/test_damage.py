"""A flipped bit is refused as damage, unless it lies where nothing is stored."""

import numpy as np
import pytest
import torch

from lit_rl.experience.saved_replay import SavedReplay
from lit_rl.storage.checkpoints import read_checkpoint
from lit_rl.support.messages import UserError
from tests.support import fit
from tests.tiny_runs import tiny


def weights_of(folder):
    return read_checkpoint(folder / "checkpoints" / "best.ckpt")["state_dict"]


def replay_of(folder):
    return {k: torch.from_numpy(v) for k, v in SavedReplay(folder).load().export(0, 24).items()}


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "read"), [("best.ckpt", weights_of), ("*.npz", replay_of)])
def test_no_flipped_bit_changes_what_is_read(pattern, read):
    folder = fit(tiny()).run_dir
    path, expected, refused = max(folder.rglob(pattern)), read(folder), 0
    content = path.read_bytes()
    bits = [*range(0, 32, 5), *np.random.default_rng(0).integers(8 * len(content), size=300)]
    for bit in bits:
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            torch.testing.assert_close(read(folder), expected, rtol=0, atol=0)
        except UserError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused > len(bits) / 2
