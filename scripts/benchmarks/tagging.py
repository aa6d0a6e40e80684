"""Rows G1 to G3: tagging raw text, and starting up."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.crfsuite_peer import read_conll
from benchmarks.harness import (
    BUNDLED,
    FINENER,
    PEER,
    REFERENCE,
    Bench,
    Result,
    median_run,
    run,
    speed_up,
)


def raw_text(bench: Bench) -> Path:
    """All of German LER, detokenised, a sentence on each line."""
    path = bench.work / "raw.txt"
    with path.open("w", encoding="utf-8") as file:
        for split in ("train", "dev", "test"):
            for words, _ in read_conll(bench.split("german-ler", split)):
                print(re.sub(r" (?=[.,;:!?)\]“])|(?<=[(\[„]) ", "", " ".join(words)), file=file)
    return path


def one_sentence(bench: Bench) -> Path:
    path = bench.work / "one.txt"
    path.write_text("Stau auf der A 9 zwischen Hof und Bayreuth.\n", encoding="utf-8")
    return path


def tag_command(bench: Bench, *options: object) -> list[object]:
    model = bench.work / "model"
    run(*FINENER, "train", bench.split("smartdata", "train"), "-m", model, "--lang", "de", *options)
    return [*FINENER, "tag", "-m", model, "--from", "lines"]


def g1(bench: Bench) -> Iterator[Result]:
    text, sentence = raw_text(bench), one_sentence(bench)

    def net_seconds(*command: object, times: int = 3) -> float:
        whole = median_run(*command, text, times=times)
        return whole.seconds - median_run(*command, sentence).seconds

    bench.peer_training("smartdata", 0.1)
    peer = *PEER, "tag", "--model", bench.peer_model("smartdata", 0.1)
    peers = bench.kept("crfsuite-tag", lambda: net_seconds(*peer, times=1))
    same_model = "-c", REFERENCE, "-p", "c1=0.1", "-p", "max_iterations=100"
    for name, options in (("reference", same_model), ("default", ())):
        yield speed_up(f"{name} model", net_seconds(*tag_command(bench, *options)), peers)


def g2(bench: Bench) -> Iterator[Result]:
    command, text = tag_command(bench), raw_text(bench)
    once = run(*command, text, memory=True).peak_mb
    # Each copy rotates the alphabet further, so that its word forms are new.
    feed = (
        "import string, sys\n"
        "text, abc = open(sys.argv[1], 'rb').read(), string.ascii_lowercase.encode()\n"
        "for n in range(10):\n"
        "    sys.stdout.buffer.write(text.translate(bytes.maketrans(abc, abc[n:] + abc[:n])))"
    )
    with subprocess.Popen([sys.executable, "-c", feed, text], stdout=subprocess.PIPE) as feeder:
        tenfold = run(*command, memory=True, stdin=feeder.stdout).peak_mb
    change = f"{tenfold / once - 1:+.0%}"
    yield Result("ten times G1's text", f"{tenfold:.0f} MB", f"G1: {once:.0f} MB", change)


def g3(bench: Bench) -> Iterator[Result]:
    yield Result("`--help`", f"{median_run(*FINENER, '--help', times=9).seconds:.2f} s", "", "")
    ours = median_run(*tag_command(bench), one_sentence(bench), times=9).seconds
    imports = median_run(sys.executable, "-c", "import numba, spacy", times=9).seconds
    shown = f"{ours:.2f} s", f"imports: {imports:.2f} s", f"{ours - imports:+.2f} s"
    yield Result("one raw sentence", *shown)
    with tempfile.TemporaryDirectory() as empty:
        command = *FINENER, "cv", BUNDLED / "test.conll", "-k", 2
        cold = run(*command, environment={"NUMBA_CACHE_DIR": empty}).seconds
    yield Result("first run, compiling every chain kernel", f"{cold:.1f} s", "", "")
