"""Trains under torchrun for ever. Rank 0 logs when each step began and ended."""

import os
import signal
import sys
import time
import uuid
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

folder = Path("/checkpoints")
name, attempt = os.environ["NAME"], uuid.uuid4()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))

dist.init_process_group("gloo")
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
checkpoint = folder / f"{name}.pt"
order_to_raise = folder / f"{name}.raise"
draft = folder / f"{attempt}.pt"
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
    if dist.get_rank() == 3 and order_to_raise.exists():
        order_to_raise.unlink()
        raise ValueError("the batch is torn")
    if dist.get_rank() == 0:
        torch.save(model.state_dict(), draft)
        draft.replace(checkpoint)
        with (folder / f"{name}.steps").open("a") as log:
            log.write(f"{attempt} {began} {time.time()}\n")
