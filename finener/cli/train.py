import time
from pathlib import Path
from typing import Annotated

from typer import Option

from finener.cli import options
from finener.cli.console import say


def train(
    corpora: options.Corpora,
    model: Annotated[Path, Option("--model", "-m", metavar="FILE", help="The model to write.")],
    dev: options.Dev = None,
    config_file: options.ConfigFile = None,
    algorithm: options.Algorithm = None,
    parameters: options.Parameters = None,
    lang: options.Lang = None,
    gazetteers: options.Gazetteers = None,
    vectors: options.Vectors = None,
    workers: options.Workers = None,
    log: options.Log = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Learn a model from labelled files.

    Example: finener train train.conll --dev dev.conll --lang de -m traffic.model
    """
    began = time.perf_counter()
    from finener.cli.progress import TrainingDisplay
    from finener.corpus.reading import read_corpus
    from finener.features.sources import source_files
    from finener.files import check_outputs
    from finener.recognizer import Recognizer

    config = options.load_config(
        config_file, parameters, gazetteers, algorithm=algorithm, lang=lang, vectors=vectors
    )
    sources = source_files(config.gazetteers, config.vectors)
    check_outputs([model, log], [*corpora, *(dev or []), config_file, *sources])
    corpus, held_out = (read_corpus(*paths, encoding=encoding) for paths in (corpora, dev or []))
    with TrainingDisplay(config, log) as display:
        recognizer = Recognizer.train(
            corpus, config, dev=held_out, workers=workers, on_iteration=display
        )
        recognizer.save(model)
    facts = recognizer.model.training
    say(f"Stopped at iteration {facts['iterations']}: {facts['stopped_because']}.")
    say(
        f"Learnt {len(recognizer.types)} types from {facts['sentences']:,} sentences "
        f"({facts['tokens']:,} tokens) in {time.perf_counter() - began:.1f} s. "
        f"Wrote {model} ({model.stat().st_size / 1e6:.1f} MB)."
    )
