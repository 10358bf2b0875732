"""Trains on two ranks, and ends with the same weights however often it is stopped."""

import hashlib
import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

RANKS, STEPS, SAVE_EVERY = 2, 500, 40
CHECKPOINT = Path("/checkpoints/checkpoint.pt")
rank = int(os.environ["JOB_COMPLETION_INDEX"])

told_to_stop = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: told_to_stop.set())

# Each attempt has a new Job, so its ranks never meet those of the last.
meeting = CHECKPOINT.with_name(f"meeting-{os.environ['JOB_UID']}")
dist.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=RANKS)

torch.set_num_threads(1)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
step = 0
if CHECKPOINT.exists():
    step, weights, moments = torch.load(CHECKPOINT)
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)
shared_model = nn.parallel.DistributedDataParallel(model)
print(f"starting at step {step}")

while step < STEPS:
    torch.manual_seed(step * RANKS + rank)  # a step has the same data in any attempt
    inputs = torch.randn(32, 8)
    loss = nn.functional.mse_loss(shared_model(inputs), inputs.sin().sum(1, True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    step += 1
    time.sleep(0.05)  # stands in for a larger model

    stopping = torch.tensor(int(told_to_stop.is_set()))
    dist.all_reduce(stopping)  # all ranks stop at the same step
    if rank == 0 and (stopping or step % SAVE_EVERY == 0):
        draft = meeting.with_suffix(".pt")
        torch.save((step, model.state_dict(), optimizer.state_dict()), draft)
        draft.replace(CHECKPOINT)  # a crash never leaves half a checkpoint
        print(f"saved step {step}, loss {loss.item():.3f}")
    if stopping:
        sys.exit(128 + signal.SIGTERM)

values = nn.utils.parameters_to_vector(model.parameters()).tolist()
print(f"weights {hashlib.sha256(str(values).encode()).hexdigest()}")
dist.destroy_process_group()
