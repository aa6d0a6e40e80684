"""From a piece of input to its output: the whole of a worker's job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

from finener.corpus.annotations import marks_of, read_entities
from finener.corpus.conll import Block, ConllLayout
from finener.corpus.crfsuite import Parser
from finener.corpus.documents import Entity, Excerpt, Sentence
from finener.corpus.json_corpus import OFFSETS_FIELD
from finener.corpus.schemes import tags_from_spans
from finener.decoding.prediction import Decoding, Prediction
from finener.errors import InputError
from finener.files import Piece
from finener.integrations.crfsuite_output import label_lines
from finener.recognizer import Recognizer
from finener.tagging import records, rendering
from finener.tagging.details import sentence_details
from finener.tagging.records import Record
from finener.text.printable import printable


class Formats(NamedTuple):
    reads: str  # text, lines, jsonl or conll
    writes: str  # jsonl, conll, inline or html
    text_field: str = "text"
    skip_errors: bool = False
    terminal: bool = False
    colour: bool = False
    decoding: Mapping[str, Any] = {}  # See finener.decoding.prediction.Decoding.
    n_best: int = 0
    marginals: bool = False

    @property
    def reads_labels(self) -> bool:
        return bool(self.decoding.get("given", "ignore") != "ignore")


class Tagged(NamedTuple):
    output: str
    skipped: list[str]  # A message for each bad record that was passed over.
    fatal: str  # The message for the one that ended the output, if one did.


def tag_piece(
    recognizer: Recognizer, piece: Piece, layout: ConllLayout | None, formats: Formats
) -> Tagged:
    if formats.reads == "crfsuite":
        tagged = _tag_crfsuite(recognizer, piece, formats)
    elif layout:
        tagged = _tag_conll(recognizer, piece, layout, formats)
    else:
        tagged = _tag_raw(recognizer, piece, formats)
    if formats.terminal and formats.writes in ("conll", "crfsuite"):
        return tagged._replace(output=printable(tagged.output))
    return tagged


def _tag_raw(recognizer: Recognizer, piece: Piece, formats: Formats) -> Tagged:
    if formats.reads == "jsonl":
        found = list(records.json_lines(piece, formats.text_field))
    else:
        found = list(
            records.lines(piece) if formats.reads == "lines" else records.paragraphs(piece)
        )
    marks: Sequence[list[Entity]] = [[]] * len(found)
    if formats.reads_labels:
        pairs = [_with_marks(record, recognizer) for record in found]
        found, marks = [record for record, _ in pairs], [own for _, own in pairs]
    errors, fatal = [f"{record.source}: {record.error}" for record in found if record.error], ""
    if errors and not formats.skip_errors:
        found, errors, fatal = (
            list(takewhile(lambda record: not record.error, found)),
            [],
            errors[0],
        )

    texts = [record.text for record in found]
    if formats.writes == "conll":
        sentences = [sentence for own in recognizer.split(texts, marks) for sentence in own]
        predicted = recognizer.predict(sentences, **formats.decoding)
        blocks = (Block([], [list(s.words)], 0) for s in sentences)
        output = "".join(
            _conll(recognizer, *pair, formats) for pair in zip(blocks, predicted, strict=True)
        )
    elif formats.reads_labels or formats.n_best or formats.marginals:
        output = _tag_sentences(recognizer, found, recognizer.split(texts, marks), formats)
    else:
        output = _render(
            recognizer, found, recognizer.tag_texts(texts, **formats.decoding), formats
        )
    return Tagged(output, errors, fatal)


def _with_marks(record: Record, recognizer: Recognizer) -> tuple[Record, list[Entity]]:
    try:
        marks = read_entities(marks_of(record.fields) or [], record.text, labelled=False)
        for mark in marks:
            recognizer.model.check_type(mark.label)
        inventory = recognizer.model.inventory
        for before, mark in pairwise(sorted(set(marks))):
            if mark.start < before.end and not (
                mark[:2] == before[:2] and inventory and inventory.several
            ):
                raise ValueError(
                    f"the entities {before.text!r} and {mark.text!r} overlap. Keep one."
                )
    except (ValueError, InputError) as error:
        return Record("", record.source, {}, str(error)), []
    return record, marks


def _tag_conll(
    recognizer: Recognizer, piece: Piece, layout: ConllLayout, formats: Formats
) -> Tagged:
    blocks, sentences, fatal = [], [], ""
    try:
        for block in layout.blocks(piece):
            if block.columns:
                given = formats.reads_labels
                sentences.append(
                    layout.sentence(block, piece.path, labelled=False, keep_tags=given)
                )
            blocks.append(block)
    except InputError as error:
        fatal = str(error)
    recognizer.model.check_columns(sentences)
    if formats.writes != "conll":
        return Tagged(_tag_as_text(recognizer, sentences, formats), [], fatal)
    predicted = iter(recognizer.predict(sentences, **formats.decoding))
    found_in = ((block, next(predicted) if block.columns else []) for block in blocks)
    return Tagged("".join(_conll(recognizer, *pair, formats) for pair in found_in), [], fatal)


def _tag_crfsuite(recognizer: Recognizer, piece: Piece, formats: Formats) -> Tagged:
    sentences, fatal = list[Sentence](), ""
    try:
        sentences.extend(Parser().sentences(piece))
    except InputError as error:
        fatal = str(error)
    if formats.writes not in ("crfsuite", "conll"):
        return Tagged(_tag_as_text(recognizer, sentences, formats), [], fatal)
    decoders = recognizer.decoders(sentences, Decoding(**formats.decoding))
    return Tagged("".join(label_lines(decoders, reference=formats.writes == "conll")), [], fatal)


def _tag_as_text(recognizer: Recognizer, sentences: list[Sentence], formats: Formats) -> str:
    sentences = list(map(_as_text, sentences))
    found = [
        Record(
            raw.text,
            f"{s.path}:{s.line}",
            {OFFSETS_FIELD: [list(zip(raw.starts, raw.ends, strict=True))]},
        )
        for s in sentences
        if (raw := s.excerpt)
    ]
    return _tag_sentences(recognizer, found, [[sentence] for sentence in sentences], formats)


def _conll(recognizer: Recognizer, block: Block, found: list[Prediction], formats: Formats) -> str:
    """The block, then the predicted tags and, if asked for, their entities' confidence."""
    length = len(block.columns[0]) if block.columns else 0
    if not recognizer.model.labels.spelt:
        labels = {one.start: one.label for one in found}
        added = {"predicted": [labels.get(at, "?") for at in range(length)]}
    else:
        added = {"predicted": tags_from_spans([one.span for one in found], length)}
    if formats.decoding.get("confidence"):
        shown = {at: f"{one.confidence:.4f}" for one in found for at in range(one.start, one.end)}
        added["confidence"] = [shown.get(at, "-") for at in range(length)]
    return block.written(added)


def _as_text(sentence: Sentence) -> Sentence:
    """With the words' places when they are joined by spaces."""
    starts = list(accumulate((len(word) + 1 for word in sentence.words), initial=0))
    excerpt = Excerpt(" ".join(sentence.words), starts[:-1], [at - 1 for at in starts[1:]], [])
    lines = sentence.lines or range(sentence.line, sentence.line + len(sentence.words))
    return replace(sentence, excerpt=excerpt, lines=lines)


def _tag_sentences(
    recognizer: Recognizer, found: list[Record], split: list[list[Sentence]], formats: Formats
) -> str:
    """Each record's sentences have excerpts of its text."""
    sentences = [sentence for own in split for sentence in own]
    by_sentence = iter(recognizer.entities(sentences, **formats.decoding))
    entities = [[entity for _ in own for entity in next(by_sentence)] for own in split]
    if formats.n_best or formats.marginals:
        details = sentence_details(
            recognizer, sentences, formats.n_best, formats.marginals, formats.decoding
        )
        found = [
            record._replace(fields=record.fields | {"sentences": [next(details) for _ in own]})
            for record, own in zip(found, split, strict=True)
        ]
    return _render(recognizer, found, entities, formats)


def _render(
    recognizer: Recognizer, found: list[Record], entities: Sequence[list[Entity]], formats: Formats
) -> str:
    if formats.writes == "jsonl":
        return rendering.as_json_lines(map(rendering.json_record, found, entities))
    if formats.writes == "html":
        from finener.tagging.page import Page  # Only pages need Jinja.

        return Page(recognizer.types).records(found, entities)
    gap = "\n" if formats.reads == "text" else ""
    pairs = zip(found, entities, strict=True)
    return "".join([rendering.inline_record(*pair, formats.colour) + gap for pair in pairs])
