"""Folds that depend only on the corpus, k and the seed."""

import hashlib
import logging
from collections.abc import Sequence

from finener.corpus.documents import Document
from finener.errors import InputError


def split_units(documents: Sequence[Document], k: int) -> list[Document]:
    """What the folds are made of: documents, or the sentences of a corpus that is only one."""
    if len(documents) == 1 and len(documents[0].sentences) > 1:
        logging.getLogger("finener").info(
            "The corpus is one document, so folds split its sentences."
        )
        documents = [Document([sentence]) for sentence in documents[0].sentences]
    if k < 2:
        raise InputError(f"cross-validation needs 2 folds or more, not {k}.")
    if len(documents) < k:
        raise InputError(
            f"{k} folds need {k} documents, and the corpus has {len(documents)}. Lower -k."
        )
    return list(documents)


def assign_folds(n_documents: int, k: int, seed: int) -> list[int]:
    """Each document's fold, from 1 to k. A hash shuffles alike in every version of Python."""
    order = sorted(range(n_documents), key=lambda n: hashlib.sha256(b"%d %d" % (seed, n)).digest())
    folds = [0] * n_documents
    for rank, document in enumerate(order):
        folds[document] = rank % k + 1
    return folds
