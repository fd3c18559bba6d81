"""Real multi-rank jobs with injected faults, diagnosed from their console output alone."""

import socket

import pytest
from real_world import run_to_log, torchrun

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("fault", "rank", "category"),
    [
        ("exception", 1, "user-code"),
        ("segfault", 2, "native-crash"),
        ("sigkill", 1, "terminated"),
        ("stall", 2, "collective-hang"),
        ("truncated_checkpoint", 1, "storage"),
    ],
)
def test_an_injected_fault_gives_its_category_and_rank(box, fault, rank, category):
    assert run_to_log(box, torchrun(fault, rank, 5 if fault == "stall" else 600)) != 0
    for root in (box.root("train.log"), box.root(box.collect("train.log", "--only", "logs"))):
        assert (root["category"], root["rank"]) == (category, rank)


def test_a_port_in_use(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert run_to_log(box, torchrun("none", "none", port=server.getsockname()[1])) != 0
    assert box.root("train.log")["category"] == "launch-config"


def test_a_healthy_job_has_no_root_cause(box):
    assert run_to_log(box, torchrun("none", "none")) == 0
    assert box.root("train.log") is None


def test_flight_recorder_dumps_name_the_ranks_that_did_not_join(box):
    box.env |= {"TORCH_FR_BUFFER_SIZE": "200", "TORCH_FR_DUMP_TEMP_FILE": str(box.work / "trace_rank_")}
    assert run_to_log(box, torchrun("skipped_collective", "1,3", ranks=4)) == 0
    for root in (box.root(*box.work.glob("trace_rank_*")), box.root(box.collect("train.log", "--only", "logs"))):
        assert (root["category"], root["ranks"]) == ("collective-hang", [1, 3])
