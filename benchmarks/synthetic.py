"""Synthetic logs for benchmarks and tests. Nothing here comes from a real machine."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from pathlib import Path

_KERNELS = (
    "matmul_fwd_bf16",
    "softmax_fwd_f32",
    "layer_norm_bwd",
    "cast_f32_to_bf16",
    "key_value_cache",
    "embedding_token_fwd",
)


def healthy_lines(seed: int = 0) -> Iterator[str]:
    """A verbose job of eight ranks: 55% runtime traces, 30% steps, 13% collectives, 2% connections and warnings."""
    rng, now, step = random.Random(seed), 0.0, 0
    while True:
        now += rng.uniform(2e-5, 9e-4)
        rank, draw = rng.randrange(8), rng.random()
        clock = f"{int(now) // 3600 % 24:02}:{int(now) // 60 % 60:02}:{now % 60:09.6f}"
        nccl = f"trainer-gpu-07:{41200 + rank}:{41900 + rank} [{rank}] NCCL INFO"
        if draw < 0.55:
            node = f"{rng.choice(_KERNELS)}/{rng.randrange(400)}"
            place = (
                f"stream 0x7e10{rank}4000a20 addr 0x2002{rng.getrandbits(20):05x}000 size {1 << rng.randrange(10, 26)}"
            )
            yield f"[{clock}][SYN_API       ][trace][tid:{0x51C0 + rank:X}] synLaunch: node {node} {place}\n"
        elif draw < 0.85:
            step += 1
            numbers = f"loss {rng.uniform(1, 3):.4f} lr {2e-4 / (1 + step / 1e5):.3e} grad_norm {rng.uniform(0, 2):.3f}"
            yield f"[rank{rank}]: 2026-01-15 {clock[:12]} | INFO | engine:212 - step {step} {numbers} tokens/s {rng.randrange(9000, 11000)}\n"
        elif draw < 0.98:
            buffer = f"sendbuff 0x7e{rng.getrandbits(24):06x}0000 count {1 << rng.randrange(10, 24)}"
            yield f"{nccl} AllReduce: opCount {step:x} {buffer} datatype 9 op 0 root 0\n"
        elif draw < 0.999:
            yield f"{nccl} Channel {rng.randrange(16):02} connected to 10.40.1.{rng.randrange(10, 26)}<{rng.randrange(32768, 60999)}>\n"
        else:
            yield f"[rank{rank}]: /home/someuser/env/lib/python3.12/site-packages/torch/amp/grad_scaler.py:90: UserWarning: it is disabled\n"


def numbered(template: Callable[[int], str]) -> Iterator[str]:
    return map(template, range(10**12))


def write_log(path: Path, lines: Iterator[str], size: int) -> Path:
    with open(path, "w") as file:
        while size > 0:
            size -= file.write(next(lines))
    return path


BAD_DAYS: dict[str, Callable[[int], str]] = {
    "every line matches a rule": lambda n: (
        f"[rank{n % 8}]: RuntimeError: CUDA out of memory. Tried to allocate {n % 977} MiB in step {n} of the run\n"
    ),
    "every line holds an address": lambda n: (
        f"2026-01-15 10:00:00 worker {n % 8} sent {n} bytes of gradients to 10.{n % 7}.{n % 13}.{n % 251}:29500 in time\n"
    ),
    "every line holds `token`": lambda n: (
        f"2026-01-15 10:00:00 worker {n % 8} sampled token {n % 50257} with token_id={n % 977}, next token: {n % 13}\n"
    ),
    "one line": lambda n: f"{n % 100}% of shard {n} is done, and nothing in this file ever ends a line; ",
}
