"""A corpus in JSON: raw text with entities by characters, or tokens with their tags."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from finener.corpus.alignment import Cuts, cut_texts, marked_sentences, trimmed
from finener.corpus.annotations import ENTITY_FIELDS, is_refused, marks_of, read_entities
from finener.corpus.documents import Document, Entity, Sentence
from finener.corpus.json_objects import Fields, object_texts, parse_object, text_of
from finener.corpus.notes import Notes
from finener.corpus.options import Reading
from finener.corpus.tags import read_tags, style_of
from finener.errors import InputError
from finener.files import Piece

if TYPE_CHECKING:
    from finener.text.tokenizer import Tokenizer

RECORDS_AT_ONCE = 1000
TOKEN_FIELDS = ("tokens", "words")
TAG_FIELDS = ("tags", "ner_tags", "labels", "ner")
OFFSETS_FIELD = "token_offsets"  # Written by `convert`, so that the tokens survive.


class Marked(NamedTuple):
    """A record of raw text."""

    text: str
    entities: list[Entity]
    cuts: Cuts | None
    fields: Fields | None
    line: int

    def document(self, cuts: Cuts, path: str, notes: Notes) -> Document:
        sentences = list(marked_sentences(self.text, cuts, self.entities, path, self.line))
        for entity in self.entities:
            if (inner := trimmed(entity)) != entity:
                notes.add(self.line, "entity", "with white space at an edge: trimmed")
            if not cuts.fits(inner):
                notes.add(self.line, "entity", "with an edge inside a token: the token is split")
        kept = sum(len(sentence.spans) for sentence in sentences)
        for _ in range(len(set(map(trimmed, self.entities))) - kept):
            notes.add(self.line, "entity", "overlapping a longer one: scored, but not learnt")
        return Document(sentences, self.fields)


class _Tagged(NamedTuple):
    """A record of tokens."""

    sentence: Sentence
    tags: list[str]
    fields: Fields


def json_documents(pieces: Iterable[Piece], reading: Reading, path: str) -> Iterator[Document]:
    notes, style = Notes(path), reading.tag_style
    records = filter(None, (_record(piece, reading, notes) for piece in object_texts(pieces)))
    while batch := list(islice(records, RECORDS_AT_ONCE)):
        texts = [record.text for record in batch if isinstance(record, Marked) and not record.cuts]
        cuts = iter(cut_texts(texts, tokenizer_for(reading.lang)) if texts else [])
        for record in batch:
            if isinstance(record, Marked):
                yield record.document(record.cuts or next(cuts), path, notes)
                continue
            style = style or style_of(t for r in batch if isinstance(r, _Tagged) for t in r.tags)
            read_tags(record.sentence, record.tags, style)
            yield Document([record.sentence], record.fields)
    notes.warn()


@cache
def tokenizer_for(lang: str) -> "Tokenizer":
    from finener.text.tokenizer import Tokenizer  # Only raw text needs spaCy.

    return Tokenizer(lang)


def _record(piece: Piece, reading: Reading, notes: Notes) -> Marked | _Tagged | None:
    try:
        fields = parse_object(piece.text)
        if is_refused(fields):
            notes.add(piece.line, "record", "marked as rejected or ignored: left out")
        elif tagged := _tagged(fields, piece, reading):
            return tagged if tagged.tags else None
        elif (marks := marks_of(fields, _name(reading.tag_column))) is None:
            notes.add(piece.line, "record", 'with no annotation, such as "entities": left out')
        else:
            marked = _marked(fields, marks, piece.line, reading.text_field)
            return marked if marked.text.strip() else None
    except ValueError as error:
        raise InputError(f"{piece.path}:{piece.line}: {error}") from None
    return None


def _marked(fields: Fields, marks: list[Any], line: int, text_field: str) -> Marked:
    # Label Studio has the text inside `data`, and older doccano exports have it as `data`.
    if text_field not in fields and "data" in fields:
        data = fields.pop("data")
        fields |= data if isinstance(data, dict) else {text_field: data}
    text = text_of(fields, text_field)
    cuts = _given_cuts(fields[OFFSETS_FIELD], text) if fields.get(OFFSETS_FIELD) else None
    used = {text_field, OFFSETS_FIELD, *ENTITY_FIELDS, *TOKEN_FIELDS}
    return Marked(text, read_entities(marks, text), cuts, _without(fields, used), line)


def _given_cuts(sentences: Any, text: str) -> Cuts:
    try:
        bounds = [(start, end) for start, end in chain.from_iterable(sentences)]
        starts, ends = [start for start, _ in bounds], [end for _, end in bounds]
        gaps = list(zip([0, *ends], [*starts, len(text)], strict=True))
        if all(a < b for a, b in bounds) and all(a <= b and not text[a:b].strip() for a, b in gaps):
            return Cuts(starts, ends, [sentence[0][0] for sentence in sentences], given=True)
    except (TypeError, ValueError, LookupError):
        pass
    raise ValueError(f"{OFFSETS_FIELD!r} does not fit the text. Remove that field.")


def _tagged(fields: Fields, piece: Piece, reading: Reading) -> _Tagged | None:
    token_field = _list_field(fields, reading.token_column, TOKEN_FIELDS)
    tag_field = _list_field(fields, reading.tag_column, TAG_FIELDS)
    if not token_field or not tag_field:
        return None
    words, tags = fields[token_field], fields[tag_field]
    if len(words) != len(tags):
        raise ValueError(f"{len(words)} tokens and {len(tags)} tags. Give each token one tag.")
    if not all(isinstance(word, str) and word for word in words):
        raise ValueError(f"a token in {token_field!r} is empty or not a string. Mend it.")
    if not all(isinstance(tag, str) for tag in tags):
        raise ValueError(
            f'the tags in {tag_field!r} are not all strings. Write their names, such as "B-city".'
        )
    sentence = Sentence(list(map(sys.intern, words)), (), (), piece.path, piece.line)
    sentence.lines = [piece.line] * len(words)
    return _Tagged(sentence, tags, _without(fields, {token_field, tag_field}))


def _list_field(fields: Fields, chosen: int | str | None, usual: Iterable[str]) -> str | None:
    """The first field that is a list of single values."""
    for name in [str(chosen)] if chosen else usual:
        items = fields.get(name)
        if isinstance(items, list) and not (items and isinstance(items[0], list | dict)):
            return name
    return None


def _name(column: int | str | None) -> str | None:
    return None if column is None else str(column)


def _without(fields: Fields, names: set[str]) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}
