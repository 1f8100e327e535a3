"""Fits a line to points with PyTorch, on CPUs or GPUs. It saves a checkpoint on SIGTERM, and resumes from it.

    torchrun --nproc-per-node 2 train.py [STEPS [CHECKPOINT]]
    tutti -n 2 --torch-env python train.py [STEPS [CHECKPOINT]]
"""

import os
import signal
import sys
import threading

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, RandomSampler, TensorDataset


def train(device: torch.device, steps: int, checkpoint: str) -> None:
    rank = dist.get_rank()
    model, done = torch.nn.Linear(1, 1).to(device), 0
    if os.path.exists(checkpoint):  # every host must see this file
        saved = torch.load(checkpoint, map_location=device)
        model.load_state_dict(saved["model"])
        done = saved["step"]
    if done >= steps:
        return
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.1)
    torch.manual_seed(rank)
    points = torch.randn(1024, 1)
    data = TensorDataset(points, 3 * points + 1)
    sampler = RandomSampler(data, replacement=True, num_samples=32 * (steps - done))
    told_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.set())

    for step, (x, y) in enumerate(DataLoader(data, 32, sampler=sampler, num_workers=1), done + 1):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(parallel(x.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
        stopping = torch.tensor(int(told_to_stop.is_set()), device=device)
        dist.all_reduce(stopping)  # so that all ranks stop after the same step
        if rank == 0 and (stopping or step % 100 == 0 or step == steps):
            torch.save({"model": model.state_dict(), "step": step}, checkpoint + ".new")
            os.replace(checkpoint + ".new", checkpoint)
            print(f"saved step {step} on {dist.get_world_size()} ranks, loss {loss.item():.4f}")
        if stopping:
            dist.barrier()
            sys.exit(128 + signal.SIGTERM)


def main() -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        train(device, int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2] if sys.argv[2:] else "checkpoint.pt")
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
