"""Time finener beside its peers, and print a Markdown row for each result.

    python scripts/benchmark.py DATA T1 T2 G1

DATA has a folder for each corpus; docs/benchmarks.md describes them and the rows. Run nothing
else meanwhile.
"""

import argparse
import re
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import benchmarks
from benchmarks.harness import Bench, Result

CORPORA = ["smartdata", "multiconer2-en", "german-ler"]


def all_rows() -> dict[str, Callable[[Bench], Iterator[Result]]]:
    """A function named like `t1`, in any module of the package, measures that row."""
    modules = (import_module(f"benchmarks.{m.name}") for m in iter_modules(benchmarks.__path__))
    return {
        name.upper(): function
        for module in modules
        for name, function in vars(module).items()
        if re.fullmatch(r"[a-z]\d", name)
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="+", type=str.upper)
    parser.add_argument("--corpus", action="append", help="only this one, in rows that use several")
    parser.add_argument("--work", type=Path, help="keep the peers' results here, and reuse them")
    args = parser.parse_args()

    known = all_rows()
    if unknown := [row for row in args.rows if row not in known]:
        parser.error(f"there is no row {unknown[0]}. Use any of {' '.join(sorted(known))}.")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.data, args.work or Path(scratch), args.corpus or CORPORA)
        bench.work.mkdir(parents=True, exist_ok=True)
        bench.warm_up()
        print("| row | case | finener | peer | result |\n|---|---|--:|--:|--:|")
        for row in args.rows:
            for result in known[row](bench):
                print(f"| {row} | {' | '.join(result)} |", flush=True)


if __name__ == "__main__":
    main()
