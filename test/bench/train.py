"""Trains on two ranks for ever. Rank 0 logs when each step began and ended."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

folder = Path("/checkpoints")
name, attempt = os.environ["NAME"], os.environ["JOB_UID"]
rank = int(os.environ["JOB_COMPLETION_INDEX"])
signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))

meeting = folder / f"meeting-{attempt}"
dist.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=2)
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
checkpoint = folder / f"{name}.pt"
if checkpoint.exists():
    model.load_state_dict(torch.load(checkpoint))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
dist.barrier()
ranks = dist.new_group(timeout=timedelta(seconds=int(os.environ["TIMEOUT"])))
shared_model = nn.parallel.DistributedDataParallel(model, process_group=ranks)

while True:
    began = time.time()
    time.sleep(0.5)  # stands in for a larger model
    inputs = torch.randn(32, 8)
    optimizer.zero_grad()
    nn.functional.mse_loss(shared_model(inputs), inputs.sin().sum(1, True)).backward()
    optimizer.step()
    if rank == 0:
        torch.save(model.state_dict(), meeting.with_suffix(".pt"))
        meeting.with_suffix(".pt").replace(checkpoint)
        with (folder / f"{name}.steps").open("a") as log:
            log.write(f"{attempt} {began} {time.time()}\n")
