"""Several processes: the same answers as one, and nothing left behind."""

import multiprocessing
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from support import TEST, TRAIN

from finener import Config, Recognizer, read_corpus
from finener.corpus.documents import sentences_of
from finener.training import launch
from finener.training.chain_stage import ChainStage

START_METHODS = sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))


@pytest.fixture(params=START_METHODS)
def start_method(request):
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def loss_and_gradient(workers, cluster=None):
    """Sharding renumbers the weights, so each is set from its own feature's count."""
    sentences, config = sentences_of(read_corpus(TRAIN)), Config()
    with launch.open_trainer(sentences, config, workers, cluster) as trainer:
        assert len(multiprocessing.active_children()) == workers - 1
        corpus = trainer.corpus
        stage = ChainStage(corpus, corpus.by_shard(np.ones(len(sentences), bool)), config)
        weights = np.sin(stage.energy) / 5
        gradient = np.empty_like(weights)
        return stage.spread().objective(weights, gradient), gradient


@pytest.mark.parametrize("memfd", [True, False])
def test_several_workers_give_the_gradient_of_one(start_method, memfd, monkeypatch):
    monkeypatch.setattr(launch, "TOKENS_PER_WORKER", 100)
    if not memfd:  # As on macOS and Windows.
        monkeypatch.delattr(os, "memfd_create", raising=False)
    (loss, gradient), (sharded_loss, sharded) = map(loss_and_gradient, (1, 3))
    assert sharded_loss == pytest.approx(loss, rel=1e-6)
    assert_allclose(np.sort(sharded), np.sort(gradient), rtol=1e-4, atol=1e-4)
    assert not multiprocessing.active_children()


def test_several_workers_train_the_model_of_one(monkeypatch):
    monkeypatch.setattr(launch, "TOKENS_PER_WORKER", 100)
    config, test = Config(delta=1e-5), sentences_of(read_corpus(TEST))
    one, several = (Recognizer.train(TRAIN, config, workers=workers) for workers in (1, 2))
    assert several.tag_sentences(test) == one.tag_sentences(test)


def test_tagging_keeps_its_order_with_several_workers(start_method, cli, model, write):
    text = write("".join(f"Stau auf der A {n} bei Köln, {n} km.\n" for n in range(9000)), "a.txt")
    one, several = (
        cli("tag", "-m", model, text, "--from", "lines", "--workers", workers).stdout
        for workers in (1, 2)
    )
    assert one == several and one.count("\n") == 9000


@pytest.mark.skipif(sys.platform != "linux", reason="uses POSIX signals and /dev/shm")
@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [("group", "SIGINT", 130), ("parent", "SIGTERM", 143), ("parent", "SIGKILL", -9),
     ("worker", "SIGKILL", 1)],
)  # fmt: skip
def test_a_signal_leaves_nothing_behind(method, victim, number, status, write, tmp_path):
    corpus, model = write(TRAIN.read_bytes() * 8), write(b"the old model", "old.model")
    program = (
        f"import multiprocessing as m, finener.cli as c; m.set_start_method('{method}'); c.main()"
    )
    endless = ["-p", "c1=0.001", "-p", "c2=0", "-p", "delta=0", "-p", "max_iterations=1000000"]
    command = [sys.executable, "-c", program, "train", corpus, "-m", model, "--workers", "3"]
    with subprocess.Popen(
        command + endless, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while not (line := process.stderr.readline()).startswith("iteration"):
            assert line, "training ended early"
        children = psutil.Process(process.pid).children()
        workers = [child for child in children if "resource_tracker" not in str(child.cmdline())]
        assert len(workers) == 2
        mapped = [area.path for area in workers[0].memory_maps()]
        assert not [path for path in mapped if path.startswith("/dev/shm")]
        target = {"group": -process.pid, "parent": process.pid, "worker": workers[0].pid}[victim]
        os.kill(target, getattr(signal, number))
        _, errors = process.communicate(timeout=60)  # Ends once no process holds the pipe.

    assert process.returncode == status
    assert "Traceback" not in errors
    assert ("error: worker process" in errors) == (victim == "worker")
    _, alive = psutil.wait_procs(children, timeout=0.5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert model.read_bytes() == b"the old model"
    assert not list(tmp_path.glob(".*"))


def test_a_spawned_worker_that_dies_at_once_is_an_error_and_no_hang(write):
    unguarded = write(
        "import multiprocessing\n"
        "from finener.engines.workers import Workers\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "Workers().run([(max, (bytes(10**7),))] * 2)\n",
        "script.py",
    )
    done = subprocess.run([sys.executable, unguarded], capture_output=True, text=True, timeout=60)
    assert "WorkerError: worker process" in done.stderr
