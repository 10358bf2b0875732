"""Trains under torchrun, and ends with the same weights however often it is stopped."""

import hashlib
import os
import signal
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

STEPS, SAVE_EVERY = 500, 40
FOLDER = Path("/checkpoints")
# A rank on a node that is cut off may outlive its attempt, so each has its own file.
checkpoint = FOLDER / f"attempt-{int(os.environ['APPWRAPPER_ATTEMPT']):06}.pt"

told_to_stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: told_to_stop.set())

dist.init_process_group("gloo")
rank, world_size = dist.get_rank(), dist.get_world_size()

torch.set_num_threads(1)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
step = 0
if latest := max(FOLDER.glob("attempt-*.pt"), default=None):
    step, weights, moments = torch.load(latest)
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)

# A dead peer sends no error, so once all have started, the others give up on it.
dist.barrier()
ranks = dist.new_group(timeout=timedelta(seconds=20))
if rank == 0:
    print(f"{world_size} ranks start at step {step}")

while step < STEPS:
    torch.manual_seed(step * world_size + rank)  # the same data in any attempt
    inputs = torch.randn(32, 8)
    loss = nn.functional.mse_loss(model(inputs), inputs.sin().sum(1, True))
    optimizer.zero_grad()
    loss.backward()
    # DistributedDataParallel sums in another order in its first step, which rounds
    # differently, so a resumed run would not match bit for bit.
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad, group=ranks)
    optimizer.step()
    step += 1
    time.sleep(0.05)  # stands in for a larger model

    stopping = torch.tensor(int(told_to_stop.is_set()))
    dist.all_reduce(stopping, group=ranks)  # all ranks stop at the same step
    if rank == 0 and (stopping or step % SAVE_EVERY == 0):
        draft = checkpoint.with_suffix(".draft")
        torch.save((step, model.state_dict(), optimizer.state_dict()), draft)
        draft.replace(checkpoint)  # a crash never leaves half a checkpoint
        print(f"saved step {step}, loss {loss.item():.3f}")
    if stopping:
        dist.barrier(group=ranks)  # torchrun must not end rank 0 while it saves
        sys.exit(128 + signal.SIGTERM)

values = nn.utils.parameters_to_vector(model.parameters()).tolist()
if rank == 0:
    print(f"weights {hashlib.sha256(str(values).encode()).hexdigest()}")
dist.destroy_process_group()
