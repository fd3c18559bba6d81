"""A real Slurm and real sshd servers. The fault is on rack02, while rack01 does the complaining."""

import json
import re

import pytest
from helpers import ROOT, hex_key, members, shipped, watchdog, xid
from real_world import needs, run_inside

pytestmark = pytest.mark.integration
needs_slurm = needs("slurmctld", "slurmd", "srun", "munged", "ip", "unshare", namespaces=True)
needs_sshd = needs("sshd", "ssh", "ip", "unshare", namespaces=True)
GROUPS = "--only logs,kernel,env,command,scheduler"

TRAIN = f"""
import os, socket, sys, time
print(socket.gethostname(), "logs in with", os.environ.get("WANDB_API_KEY"), flush=True)
time.sleep(float(os.environ.get("WORK_SECONDS", 1)))
if socket.gethostname() == "rack01":
    sys.stderr.write({watchdog(0)!r} * 200)
    sys.exit(1)
"""


@pytest.fixture
def secret(box):
    box.env["WANDB_API_KEY"] = value = hex_key()
    box.write("train.py", TRAIN)
    # Namespaces share one kernel, so rack02's own log comes from a stand-in for dmesg.
    lost_gpu = xid(79).partition("] ")[2].strip().replace("'", "")
    box.tool("dmesg", f'[ $(hostname) != rack02 ] || echo "[$(cut -d" " -f1 /proc/uptime)0000] {lost_gpu} {value}"')
    return value


def recipe(heading):
    """The first code block under a heading of docs/clusters.md, so that the manual is what gets tested."""
    section = (ROOT / "docs" / "clusters.md").read_text().partition(f"## {heading}\n")[2]
    return re.search(r"(?s)```sh\n(.*?)```", section)[1]


def check(box, secret, pattern="b.zip"):
    """The second node is named, and nothing has leaked. Returns each host's status by its real name."""
    (bundle,) = box.work.glob(pattern)
    names = dict(row.split()[:2] for row in box.run("show", bundle, "--names").stdout.splitlines())
    root = box.root(bundle)
    assert (root["category"], names[root["host"]]) == ("device-fault", "rack02")
    assert not re.search(rf"{secret}|rack0\d|10\.77\.0", shipped(bundle))
    return {names[host["name"]]: host["status"] for host in json.loads(members(bundle)["manifest.json"])["hosts"]}


@needs_slurm
def test_the_sbatch_recipe(box, secret):
    box.write("job.sbatch", recipe("In an sbatch script"))
    assert "status 1" in run_inside(box, "with_slurm.sh", "sbatch --wait job.sbatch || echo status $?")
    assert check(box, secret, "trainwreck-*.zip") == {"rack01": "ok", "rack02": "ok"}
    (bundle,) = box.work.glob("trainwreck-*.zip")
    assert sum("slurm-1.out" in name for name in members(bundle)) == 1


@needs_slurm
def test_beside_a_running_job_with_its_stacks(box, secret):
    script = f"""
        WORK_SECONDS=200 sbatch --nodes=2 --wrap 'srun python train.py'
        until [ "$(grep -sc 'logs in' slurm-1.out)" = 2 ]; do sleep 0.2; done
        trainwreck collect --slurm 1 {GROUPS} -o b.zip
        squeue --noheader --format=%T
    """
    assert run_inside(box, "with_slurm.sh", script).endswith("RUNNING\n")
    assert check(box, secret) == {"rack01": "ok", "rack02": "ok"}
    assert any("/stacks/" in name and b"train.py:4" in data for name, data in members(box.work / "b.zip").items())


@needs_slurm
def test_a_finished_job_whose_nodes_are_free_and_then_taken(box, secret):
    script = f"""
        sbatch --wait --nodes=2 --wrap 'srun python train.py' || true
        trainwreck collect --slurm {GROUPS} -o b.zip
        sbatch --nodes=2 --exclusive --wrap 'sleep 200'
        until [ "$(squeue --noheader --format=%T)" = RUNNING ]; do sleep 0.2; done
        trainwreck collect --slurm 1 {GROUPS} -o taken.zip
    """
    said = run_inside(box, "with_slurm.sh", script)
    assert check(box, secret) == {"rack01": "ok", "rack02": "ok"}
    assert "unavailable" in said and box.root("taken.zip")["category"] == "collective-hang"
    assert "JobState=FAILED" in shipped(box.work / "taken.zip")


@needs_slurm
def test_run_under_srun_writes_a_bundle_per_task(box, secret):
    script = f"""
        srun --nodes=2 --ntasks=4 trainwreck run {GROUPS} -o job.zip -- python train.py || true
        srun trainwreck run -- python train.py || trainwreck analyze trainwreck-*.zip
    """
    assert "collective-hang" in run_inside(box, "with_slurm.sh", script).rpartition("Root cause")[2]
    bundles = sorted(box.work.glob("job*.zip"))
    assert [path.name for path in bundles] == [f"job-task{task}.zip" for task in range(4)]
    assert box.root(*bundles)["category"] == "device-fault"


@needs_slurm
def test_scancel_leaves_a_bundle(box):
    box.write("train.py", TRAIN)
    script = f"""
        WORK_SECONDS=200 sbatch --wrap 'srun trainwreck run {GROUPS} -o b.zip -- python train.py'
        until grep -sq 'logs in' slurm-1.out; do sleep 0.2; done
        scancel 1
        while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done
    """
    run_inside(box, "with_slurm.sh", script)
    assert box.root("b.zip")["category"] == "terminated"


@needs_sshd
def test_ssh_with_one_host_down(box, secret):
    box.write("job $(touch oops); it's.log", watchdog(0) * 200)
    said = run_inside(box, "with_sshd.sh", f"trainwreck collect *.log --hosts 'rack[01-03]' {GROUPS} -o b.zip")
    assert check(box, secret) == {"rack01": "ok", "rack02": "ok", "rack03": "unreachable"}
    assert "host rack02" in said and not list(box.home.parent.rglob("oops"))


@needs_sshd
def test_an_unknown_host_key_is_refused_without_a_prompt(box, secret):
    script = f"sed -i /rack01/d ~/.ssh/known_hosts; trainwreck collect --hosts rack01,rack02 {GROUPS} -o b.zip"
    assert "host key" in run_inside(box, "with_sshd.sh", script).lower()
    assert check(box, secret) == {"rack01": "unreachable", "rack02": "ok"}


@needs_sshd
@needs("mpirun")
def test_the_mpirun_recipe(box, secret):
    box.write("hostfile", "rack01 slots=1\nrack02 slots=1\n")
    box.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    run_inside(box, "with_sshd.sh", recipe("With mpirun"))
    assert check(box, secret, "trainwreck-*.zip") == {"rack01": "ok", "rack02": "ok"}
    assert "rack02 logs in" in (box.work / "train.log").read_text()
