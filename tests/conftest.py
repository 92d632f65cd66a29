import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The models here are tiny: more threads only slow the libraries that train them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if item.path.parent.name == "prover":
        item.add_marker("prover")


def pytest_collection_finish():
    """Every library is imported by now. Searching all their objects for cycles again is slow."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    """Some tests send Ctrl-C. A background job ignores it, and after OR-Tools has run it kills."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the public data sets and publications in ../shared")
    return folder


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """A real cluster of two worker processes on loopback."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client
