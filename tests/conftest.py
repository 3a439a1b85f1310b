import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
os.environ.setdefault("LADDER_SEED", "2027")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("gpu"):
        needed = mark.args[0] if mark.args else 8
        if not torch.cuda.is_available() or torch.cuda.get_device_capability()[0] < needed:
            pytest.skip(f"needs an NVIDIA GPU of compute capability {needed}.0 or higher")
