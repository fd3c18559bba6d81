"""A small data-parallel job on gloo. Usage: training_job.py FAULT RANK [TIMEOUT]"""

import ctypes
import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist


def exception():
    torch.ones(2, 3) @ torch.ones(4, 5)


def segfault():
    ctypes.string_at(8)


def sigkill():
    os.kill(os.getpid(), signal.SIGKILL)


def stall():
    time.sleep(3600)


def truncated_checkpoint():
    torch.save({"weights": torch.rand(100_000)}, "model.pt")
    os.truncate("model.pt", os.path.getsize("model.pt") // 2)
    torch.load("model.pt")


def dump_flight_recorder():
    """Gloo records collectives as NCCL does, but has no watchdog to write them out."""
    with open(f"trace_rank_{dist.get_rank()}", "wb") as file:
        file.write(torch._C._distributed_c10d._dump_fr_trace())


def main(fault, culprit, timeout="600"):
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
    group = dist.new_group(timeout=datetime.timedelta(seconds=float(timeout)))
    rank, gradient = dist.get_rank(), torch.ones(8)
    for step in range(6):
        if step == 3 and fault == "skipped_collective":
            if str(rank) not in culprit.split(","):
                dist.all_reduce(gradient, group=group, async_op=True)
            time.sleep(1)
            dump_flight_recorder()
            dist.barrier()
            os._exit(0)
        if step == 3 and str(rank) == culprit:
            globals()[fault]()
        dist.all_reduce(gradient, group=group)
        if rank == 0:
            print(f"step {step} loss {1 / (step + 1):.4f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
