"""Rows D1 to D4: training on Dask, with a scheduler and workers on 127.0.0.1."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import psutil
from distributed import Client

from benchmarks.harness import (
    BUNDLED,
    FINENER,
    REFERENCE,
    Bench,
    Result,
    in_turns,
    seconds,
    tree_pss_mb,
)
from finener import Config, Recognizer

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
REFERENCE_RUN = "-c", REFERENCE, "-p", "c1=0", "-p", "c2=0.1", "-p", "delta=0"


class Cluster(NamedTuple):
    address: str
    scheduler_pid: int


@contextmanager
def dask_cluster(workers: int) -> Iterator[Cluster]:
    """Separate processes, as on a real cluster. The workers have loaded finener's kernels."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        contact = f"{folder}/scheduler.json"

        def start(role: str, *options: str) -> int:
            command = sys.executable, "-m", "dask", role, "--scheduler-file", contact
            process = subprocess.Popen([*command, *LOOPBACK, *options], stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process.pid

        scheduler = start("scheduler", "--port", "0")
        for _ in range(workers):
            alone = "--no-nanny", "--nthreads", "1", "--memory-limit", "0"
            start("worker", *alone, "--local-directory", folder)
        with Client(scheduler_file=contact, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
            Recognizer.train(BUNDLED / "train.conll", Config(max_iterations=1), cluster=client)
            address = client.scheduler.address
        yield Cluster(address, scheduler)


def loopback_bytes() -> int:
    """All that any process has sent to this machine itself, TCP's headers included."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(counters[name].bytes_sent for name in counters if name in ("lo", "lo0"))


@cache
def times(corpus: Path, model: Path) -> dict[str, list[float]]:
    """For each model, whole-process seconds with Dask, with two local processes and with one."""
    cases = {"reference": (*REFERENCE_RUN, "-p", "max_iterations=30")}
    cases["default"] = "-p", "delta=0", "-p", "max_iterations=20"  # So that all do the same work.
    found = {}
    for name, options in cases.items():
        command = *FINENER, "train", corpus, "-m", model, *options
        local = (partial(seconds, *command, "--workers", n) for n in (2, 1))
        found[name] = in_turns(partial(seconds_on_dask, *command), *local)
    return found


def seconds_on_dask(*command: object) -> float:
    with dask_cluster(2) as cluster:  # Even an idle one would slow the local runs.
        return seconds(*command, "--cluster", cluster.address)


def d1(bench: Bench) -> Iterator[Result]:
    found = times(bench.split("german-ler", "train"), bench.work / "model")
    for name, (dask, two, _) in found.items():
        shown = f"{dask:.1f} s", f"two processes: {two:.1f} s", f"{dask / two:.2f}× the time"
        yield Result(f"german-ler, {name} model", *shown)


def d2(bench: Bench) -> Iterator[Result]:
    found = times(bench.split("german-ler", "train"), bench.work / "model")
    for name, (dask, _, one) in found.items():
        shown = f"{dask:.1f} s", f"one process: {one:.1f} s", f"{one / dask:.2f}× faster"
        yield Result(f"german-ler, {name} model", *shown)


def d3(bench: Bench, workers: int = 16) -> Iterator[Result]:
    config, readings = Config.load(REFERENCE, ["c1=0", "c2=0.1", "max_iterations=6"]), []
    with dask_cluster(workers) as cluster:
        recognizer = Recognizer.train(
            bench.split("german-ler", "train"),
            config,
            cluster=cluster.address,
            on_iteration=lambda _: readings.append(loopback_bytes()),
        )
    ours = (readings[-1] - readings[0]) / (len(readings) - 1)
    everything = workers * 2 * 4 * recognizer.model.training["weights"]
    shown = f"{ours / 1e6:.1f} MB", f"every weight: {everything / 1e6:.1f} MB"
    yield Result(f"german-ler, {workers} workers", *shown, f"{ours / everything:.0%}")


def d4(bench: Bench) -> Iterator[Result]:
    """Eight iterations fill L-BFGS's memory."""
    corpus, peaks = bench.split("german-ler", "train"), []
    options = "-m", bench.work / "model", *REFERENCE_RUN, "-p", "max_iterations=8"
    for repeats in (1, 10):
        with dask_cluster(2) as cluster:
            command = *FINENER, "train", *[corpus] * repeats, *options, "--cluster", cluster.address
            with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as driver:
                peaks.append(0.0)
                while driver.poll() is None:
                    both = tree_pss_mb(driver.pid) + tree_pss_mb(cluster.scheduler_pid)
                    peaks[-1] = max(peaks[-1], both)
                    time.sleep(0.05)
            if driver.returncode:
                raise SystemExit(f"{command} failed")
    once, tenfold = peaks
    shown = f"{tenfold:,.0f} MB", f"once: {once:,.0f} MB", f"{tenfold / once - 1:+.0%}"
    yield Result("german-ler ten times", *shown)
