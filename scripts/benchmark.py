"""Time finener beside its peers, and print a Markdown row for each result.

    python scripts/benchmark.py DATA T1 T2 G1

DATA has a folder for each corpus; docs/benchmarks.md describes them and the rows. Run nothing
else meanwhile.
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench

# A row's letter names the module whose function of the row's name measures it.
MODULES = {"T": "training", "G": "tagging"}
CORPORA = ["smartdata", "multiconer2-en", "german-ler"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="+", type=str.upper)
    parser.add_argument("--corpus", action="append", help="only this one, in rows that use several")
    parser.add_argument("--work", type=Path, help="keep the peers' results here, and reuse them")
    args = parser.parse_args()

    measures = {}
    for row in args.rows:
        module = MODULES.get(row[0])
        measures[row] = module and getattr(import_module(f"benchmarks.{module}"), row.lower(), None)
        if not measures[row]:
            parser.error(f"there is no row {row}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.data, args.work or Path(scratch), args.corpus or CORPORA)
        bench.work.mkdir(parents=True, exist_ok=True)
        bench.warm_up()
        print("| row | case | finener | peer | result |\n|---|---|--:|--:|--:|")
        for row, measure in measures.items():
            for result in measure(bench):
                print(f"| {row} | {' | '.join(result)} |", flush=True)


if __name__ == "__main__":
    main()
