"""k-fold cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from finener.comparison import score_model
from finener.config import Config
from finener.corpus.documents import Document, sentences_of
from finener.corpus.schemes import tags_from_spans
from finener.evaluate.analysis import Analysis
from finener.evaluate.folds import assign_folds, split_units
from finener.evaluate.mentions import seen_in_other_folds
from finener.evaluate.passages import passages_of
from finener.evaluate.scores import MEASURES, mean, spread
from finener.files import PathLike
from finener.inventory import Inventory
from finener.prediction import Prediction, as_spans
from finener.recognizer import Corpus, Recognizer, as_documents
from finener.training.launch import open_trainer
from finener.training.progress import Listener
from finener.training.runs import Run

TOKEN_WEIGHTED = [f"token_weighted_{measure}" for measure in MEASURES]
SUMMARISED = [*MEASURES, *(f"macro_{measure}" for measure in MEASURES), *TOKEN_WEIGHTED]


@dataclass
class CrossValidation:
    documents: list[Document]
    folds: list[int]  # Each document's, from 1.
    predicted: list[list[Prediction]]  # For each sentence, by the model that never saw it.
    by_fold: list[dict[str, Any]]
    inventory: Inventory | None = None  # The whole corpus's.

    def scores(self) -> dict[str, Any]:
        """Entity scores pooled over the folds; token-weighted scores averaged over them."""
        pooled = score_model(self.inventory, sentences_of(self.documents), self.predicted)
        means = {name: mean(fold[name] for fold in self.by_fold) for name in SUMMARISED}
        return pooled | {
            **{name: means[name] for name in TOKEN_WEIGHTED},
            "mean": means,
            "spread": {name: spread(fold[name] for fold in self.by_fold) for name in SUMMARISED},
            "folds": self.by_fold,
        }

    def analyse(self) -> Analysis:
        """The scores, with the errors behind them and the labels that the models dispute."""
        gold = sentences_of(self.documents)
        passages = passages_of(self.documents, gold, self.predicted, self.inventory)
        return Analysis(passages, self.scores(), seen_in_other_folds(passages, self.folds))

    def predictions(self) -> Iterator[dict[str, Any]]:
        """Each document's fold, tokens, gold and predicted BIO tags, and confidences."""
        predicted = iter(self.predicted)
        for document, fold in zip(self.documents, self.folds, strict=True):
            first = document.sentences[0]
            sentences = [
                {
                    "tokens": sentence.words,
                    "gold": tags_from_spans(sentence.spans, len(sentence.words)),
                    "predicted": tags_from_spans(as_spans(found), len(sentence.words)),
                    "confidence": [prediction.confidence for prediction in found],
                }
                for sentence, found in zip(document.sentences, predicted, strict=False)
            ]
            yield {"source": f"{first.path}:{first.line}", "fold": fold, "sentences": sentences}


def cross_validate(
    corpus: Corpus,
    config: Config | None = None,
    *,
    k: int = 10,
    dev: Corpus = (),
    workers: int | None = None,
    cluster: Any = None,
    checkpoint: PathLike | None = None,
    on_iteration: Listener | None = None,
    on_fold: Callable[[dict[str, Any]], None] | None = None,
    **options: Any,
) -> CrossValidation:
    """Train k models, each without one fold, and tag that fold. `config.seed` seeds the folds.

    `options` are those of `Decoding`.
    """
    config = config or Config()
    documents = split_units(as_documents(corpus, config.lang), k)
    folds = assign_folds(len(documents), k, config.seed)
    sentences, dev_sentences = sentences_of(documents), sentences_of(as_documents(dev, config.lang))
    fold_of = np.repeat(folds, [len(document.sentences) for document in documents])
    result = CrossValidation(documents, folds, [[] for _ in sentences], [])
    scored = list(sentences)  # Raw text is scored over tokens that fit the predictions too.
    run, options = Run(checkpoint), options | {"confidence": True}
    with open_trainer(sentences, config, workers, cluster, checkpoint, dev_sentences) as trainer:
        result.inventory = trainer.inventory
        for fold in range(1, k + 1):
            recognizer = Recognizer(trainer.fit(fold_of != fold, dev_sentences, on_iteration, run))
            held_out = np.flatnonzero(fold_of == fold).tolist()
            test, predicted = recognizer.compare([sentences[n] for n in held_out], **options)
            for number, gold, spans in zip(held_out, test, predicted, strict=True):
                scored[number], result.predicted[number] = gold, spans
            scores = score_model(result.inventory, test, predicted)
            result.by_fold.append({"fold": fold, "documents": folds.count(fold), **scores})
            if on_fold:
                on_fold(result.by_fold[-1])
    remaining = iter(scored)
    result.documents = [
        Document([next(remaining) for _ in d.sentences], d.fields) for d in documents
    ]
    return result
