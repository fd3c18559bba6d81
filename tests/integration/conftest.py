import pytest


@pytest.fixture
def box(box):
    box.env |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return box
