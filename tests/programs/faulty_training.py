"""A PyTorch job in which rank 1 fails in the way named, and the others then fail first.

Usage: faulty_training.py raise | record | hang | none
"""

import atexit
import datetime
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record

fault = sys.argv[1]


def load_batch():
    if fault == "hang":
        time.sleep(600)
    atexit.register(time.sleep, 1)
    raise ValueError("shard 17 is corrupt")


def train():
    dist.init_process_group("gloo")
    dist.barrier()
    if fault == "hang":
        dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=3))
    print(f"ready {dist.get_world_size()}\n", end="", flush=True)
    try:
        while True:
            if dist.get_rank() == 1 and fault != "none":
                load_batch()
            dist.all_reduce(torch.ones(1))
            time.sleep(0.01)
    finally:
        dist.destroy_process_group()


if fault == "record":  # Only the error file tells the exceptions.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    train = record(train)
train()
