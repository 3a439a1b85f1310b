"""Imports PyTorch and Triton once, then forks a supervisor per job. It never runs an answer
and never touches a GPU, so every job starts from the same clean state."""

import gc
import importlib
import json
import os
import signal
import socket
import sys

from grader.worker import triton_private
from grader.worker.supervisor import supervise


def serve(requests: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    triton_private.warm_up()
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 4096, 1)
        if not message:
            return
        request = json.loads(message)
        for module in request.pop("preload"):
            importlib.import_module(module)
        gc.freeze()
        with socket.socket(fileno=descriptors[0]) as channel:
            if os.fork() == 0:
                try:
                    requests.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    supervise(channel, **request)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
