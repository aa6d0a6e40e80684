"""From a piece of input to its output: the whole of a worker's job."""

from collections.abc import Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

from finener.corpus.conll import DOCSTART, Block, ConllLayout
from finener.corpus.documents import Entity, Sentence, Span
from finener.corpus.schemes import OUTSIDE, tags_from_spans
from finener.errors import InputError
from finener.files import Piece
from finener.recognizer import Recognizer
from finener.tagging import records, rendering
from finener.tagging.records import Record
from finener.text.printable import printable


class Formats(NamedTuple):
    reads: str  # text, lines, jsonl or conll
    writes: str  # jsonl, conll or inline
    text_field: str = "text"
    skip_errors: bool = False
    terminal: bool = False
    colour: bool = False


class Tagged(NamedTuple):
    output: str
    skipped: list[str]  # A message for each bad record that was passed over.
    fatal: str  # The message for the one that ended the output, if one did.


def tag_piece(
    recognizer: Recognizer, piece: Piece, layout: ConllLayout | None, formats: Formats
) -> Tagged:
    if layout:
        tagged = _tag_conll(recognizer, piece, layout, formats)
    else:
        tagged = _tag_raw(recognizer, piece, formats)
    if formats.terminal and formats.writes == "conll":
        return tagged._replace(output=printable(tagged.output))
    return tagged


def _tag_raw(recognizer: Recognizer, piece: Piece, formats: Formats) -> Tagged:
    if formats.reads == "jsonl":
        found = list(records.json_lines(piece, formats.text_field))
    else:
        found = list(
            records.lines(piece) if formats.reads == "lines" else records.paragraphs(piece)
        )
    errors, fatal = [f"{record.source}: {record.error}" for record in found if record.error], ""
    if errors and not formats.skip_errors:
        found, errors, fatal = (
            list(takewhile(lambda record: not record.error, found)),
            [],
            errors[0],
        )
    texts = [record.text for record in found]
    if formats.writes != "conll":
        return Tagged(_render(found, recognizer.tag_texts(texts), formats), errors, fatal)
    sentences = recognizer.tokenize(texts)
    output = [
        rendering.conll_sentence([words], tags_from_spans(spans, len(words)))
        for words, spans in zip(sentences, recognizer.tag_sentences(sentences), strict=True)
    ]
    return Tagged("".join(output), errors, fatal)


def _tag_conll(
    recognizer: Recognizer, piece: Piece, layout: ConllLayout, formats: Formats
) -> Tagged:
    blocks, sentences, fatal = [], [], ""
    try:
        for block in layout.blocks(piece):
            if block.columns:
                sentences.append(layout.sentence(block, piece.path, labelled=False))
            blocks.append(block)
    except InputError as error:
        fatal = str(error)
    spans = recognizer.tag_sentences(sentences)
    if formats.writes == "conll":
        remaining = iter(spans)
        output = [_with_tags(block, next(remaining) if block.columns else []) for block in blocks]
        return Tagged("".join(output), [], fatal)
    found = [Record(" ".join(s.words), f"{s.path}:{s.line}", {}) for s in sentences]
    return Tagged(_render(found, list(map(_entities, sentences, spans)), formats), [], fatal)


def _with_tags(block: Block, spans: list[Span]) -> str:
    heading = "".join(
        "\t".join([*line.split(), OUTSIDE]) + "\n" if line.startswith(DOCSTART) else line + "\n"
        for line in block.heading
    )
    if not block.columns:
        return heading + "\n"
    tags = tags_from_spans(spans, len(block.columns[0]))
    return heading + rendering.conll_sentence(block.columns, tags)


def _entities(sentence: Sentence, spans: list[Span]) -> list[Entity]:
    """The spans' places in the words joined by spaces."""
    words = sentence.words
    starts = list(accumulate((len(word) + 1 for word in words), initial=0)) if spans else []
    return [Entity(starts[a], starts[b] - 1, " ".join(words[a:b]), label) for a, b, label in spans]


def _render(found: list[Record], entities: Sequence[list[Entity]], formats: Formats) -> str:
    if formats.writes == "jsonl":
        return rendering.as_json_lines(map(rendering.json_record, found, entities))
    gap = "\n" if formats.reads == "text" else ""
    pairs = zip(found, entities, strict=True)
    return "".join([rendering.inline_record(*pair, formats.colour) + gap for pair in pairs])
