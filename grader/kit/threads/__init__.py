"""A GPU's threads in plain Python, with their mistakes made visible. See docs/threads.md."""

from grader.kit.threads.hazards import Hazard
from grader.kit.threads.launching import launch
from grader.kit.threads.memory import Global, Shared
from grader.kit.threads.thread import Thread
from grader.kit.threads.trace import Trace
from grader.kit.threads.transactions import TransactionBarrier

__all__ = ["Global", "Hazard", "Shared", "Thread", "Trace", "TransactionBarrier", "launch"]
