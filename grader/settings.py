"""What the environment can set. docs/grading.md lists the variables."""

import hashlib
import math
import os
import secrets

from grader.errors import UsageError


def seed() -> int:
    given = os.environ.get("LADDER_SEED")
    return secrets.randbits(62) if given is None else _stable_hash(given)


def _stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


def private() -> bool:
    """Whether someone else's work is being graded, so that hidden cases must stay secret."""
    return os.environ.get("LADDER_PRIVATE") == "1" or "NBGRADER_EXECUTION" in os.environ


def seconds_per_case() -> float:
    return _positive("LADDER_TIME_LIMIT", 20)


def memory_bytes() -> int:
    return int(_positive("LADDER_MEMORY_LIMIT", 2048) * 2**20)


def _positive(name: str, default: float) -> float:
    text = os.environ.get(name, str(default))
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise UsageError(f"{name} must be a positive number, not {text!r}.")
    return value
