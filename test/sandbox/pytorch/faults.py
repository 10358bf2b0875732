"""Trains under torchrun for ever, and misbehaves when a file in the shared folder says so."""

import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

rank, attempt = int(os.environ["RANK"]), os.environ["APPWRAPPER_ATTEMPT"]
folder = Path(os.environ["FOLDER"])


def note(name: str, line: str) -> None:
    with (folder / name).open("a") as file:
        file.write(f"{line}\n")


def save_and_leave(*_: object) -> None:
    time.sleep(5)
    os._exit(128 + signal.SIGTERM)


def keep_writing() -> None:
    """Goes on while the rank waits for its peers, as a writer of checkpoints does."""
    while True:
        note("writes", attempt)
        if rank == 1 and os.environ["OUTPUT"] == "chatter":
            print("the monitor is well", flush=True)
        time.sleep(0.25)


def load_batch() -> torch.Tensor:
    order = folder / f"fault-{attempt}-{rank}"
    fault = order.read_text() if order.exists() else ""
    if fault == "raise":
        raise ValueError("the batch is torn")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":
        threading.Event().wait()  # the hang
    return torch.ones(8)


signal.signal(signal.SIGTERM, save_and_leave)
signal.signal(signal.SIGCONT, lambda *_: note("thaws", str(rank)))
print(f"rank {rank} starts", flush=True)
dist.init_process_group("gloo")
threading.Thread(target=keep_writing, daemon=True).start()
for step in itertools.count():
    dist.all_reduce(load_batch())
    if rank == 0:
        note("steps", attempt)
        sys.stdout.write(
            f"\r{step}" if os.environ["OUTPUT"] == "bar" else f"step {step}\n"
        )
        sys.stdout.flush()
    time.sleep(0.5)
