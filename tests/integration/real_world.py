"""What the integration tests share: real launchers, and the programs that they need."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def needs(*programs, namespaces=False):
    missing = [name for name in programs if not shutil.which(name, path=SYSTEM_PATH)]
    if namespaces and not missing:
        spaces = ["--net", "--uts", "--pid", "--fork", "--mount-proc"]
        trial = subprocess.run(["unshare", *spaces, "true"], capture_output=True)
        missing = ["root's right to make namespaces"] if os.geteuid() or trial.returncode else []
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
needs_ptrace = pytest.mark.skipif(
    os.geteuid() != 0 and _YAMA.exists() and _YAMA.read_text().strip() != "0", reason="needs the right to ptrace"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(*job_arguments, ranks=3, port=None):
    rendezvous = ["--master-addr=127.0.0.1", f"--master-port={port or free_port()}"]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *rendezvous]
    return [*launcher, str(HERE / "training_job.py"), *map(str, job_arguments)]


def run_to_log(box, argv):
    """As `COMMAND > train.log 2>&1`."""
    with open(box.work / "train.log", "wb") as log:
        return subprocess.run(argv, cwd=box.work, env=box.env, stdout=log, stderr=log, timeout=240).returncode


def run_inside(box, world, script):
    """Run a shell script inside with_slurm.sh or with_sshd.sh, and return what it printed."""
    path = f"{box.bin}:{Path(sys.executable).parent}:{SYSTEM_PATH}"
    argv = ["bash", HERE / world, box.home.with_name("world"), "bash", "-euc", script]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(argv, cwd=box.work, env=box.env | {"PATH": path}, timeout=300, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout
