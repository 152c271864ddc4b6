import pytest
import torch
from hypothesis import settings
from lightning import seed_everything

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("long", deadline=None, database=None, max_examples=800)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_in_a_scratch_folder(tmp_path, monkeypatch):
    """Runs land in the test's own ``logs`` folder."""
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    seed_everything(0, verbose=False)
