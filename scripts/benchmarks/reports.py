"""Row R1: the HTML report."""

from collections.abc import Iterator

from benchmarks.harness import FINENER, Bench, Result, median_run, run


def r1(bench: Bench) -> Iterator[Result]:
    model, page = bench.work / "model", bench.work / "report.html"
    run(*FINENER, "train", bench.split("german-ler", "train"), "-m", model)
    test = bench.split("german-ler", "test")
    seconds = median_run(*FINENER, "eval", "-m", model, test, "--report", page).seconds
    size = f"{page.stat().st_size / 1e6:.2f} MB"
    yield Result("`eval --report`, german-ler", f"{seconds:.2f} s", "", size)
