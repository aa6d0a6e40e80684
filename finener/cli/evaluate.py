from finener.cli import options


def evaluate(
    corpora: options.Corpora,
    model: options.ModelToRead,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Score a model on labelled files.

    Example: finener eval -m traffic.model test.conll
    """
    from finener.cli import tables
    from finener.corpus.reading import read_corpus
    from finener.recognizer import Recognizer

    recognizer = Recognizer.load(model)
    scores = recognizer.evaluate(read_corpus(*corpora, encoding=encoding))
    print(tables.as_json(scores, recognizer.config) if as_json else tables.by_type(scores))
