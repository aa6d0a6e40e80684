"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Corpora = Annotated[
    list[Path], Argument(metavar="CORPUS...", help="Labelled files; - is standard input.")
]
ModelToRead = Annotated[Path, Option("--model", "-m", metavar="FILE", help="The model to use.")]
Dev = Annotated[
    list[Path] | None,
    Option(metavar="CORPUS", help="Score this each iteration, stop early and keep the best."),
]
ConfigFile = Annotated[
    Path | None, Option("--config", "-c", metavar="FILE", help="Settings and features, in YAML.")
]
Algorithm = Annotated[
    str | None,
    Option(
        "--algorithm",
        "-a",
        metavar="NAME",
        help="lbfgs (the default), adagrad, gd, l2sgd, ap, pa or arow.",
    ),
]
Parameters = Annotated[
    list[str] | None,
    Option("--param", "-p", metavar="NAME=VALUE", help="One setting, such as c2=0.1; repeatable."),
]
Lang = Annotated[
    str | None, Option(metavar="CODE", help="The language of the raw text to tag, such as de.")
]
Gazetteers = Annotated[
    list[str] | None,
    Option(
        "--gazetteer",
        metavar="[NAME=]FILE",
        help="A list with a name on each line, or FILE#COLUMN of a CSV file; repeatable.",
    ),
]
Vectors = Annotated[
    str | None,
    Option(metavar="SOURCE", help="A spaCy pipeline, or a word2vec, fastText or GloVe text file."),
]
Workers = Annotated[
    int | None,
    Option(min=1, max=1024, metavar="N", help="Processes to use. [default: the available cores]"),
]
Log = Annotated[
    Path | None, Option("--log", metavar="FILE", help="Write a JSON line for each iteration.")
]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Default: standard output.")
]
Encoding = Annotated[str, Option(metavar="NAME", help="The input's encoding.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
