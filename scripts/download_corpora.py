"""Download MobIE and WNUT-17 and write them as token<TAB>tag BIO files.

DEST/mobie gets train, dev and test.conll, taxonomy.tsv, and rss.conll and twitter.conll, which
pool the three splits by text source and keep only the location types and distance.
DEST/wnut17 gets train, dev and test.conll.
"""

import argparse
import http.client
import io
import os
import re
import sys
import urllib.request
import zipfile
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

BASE_URL = "https://raw.githubusercontent.com"
MOBIE_ARCHIVE = "DFKI-NLP/MobIE/master/v1_20210811/ner_conll03_formatted.zip"
WNUT_FOLDER = "leondz/emerging_entities_17/master"
WNUT_FILES = {
    "train": "wnut17train.conll",
    "dev": "emerging.dev.conll",
    "test": "emerging.test.annotated",
}
MOBIE_CREDIT = "MobIE: Hennig, Truong and Gabryszak, KONVENS 2021"
WNUT_CREDIT = "WNUT-17: Derczynski, Nichols, van Erp and Limsopatham, W-NUT 2017"
LICENCE = "CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/)"

LOCATION_SUBTYPES = ("location-city", "location-street", "location-stop", "location-route")
TRAFFIC_TYPES = (*LOCATION_SUBTYPES, "location", "distance")
MOBIE_PARENTS = dict.fromkeys(LOCATION_SUBTYPES, "location") | {
    "organization-company": "organization"
}

DOCSTART = "-DOCSTART-"
TAG = re.compile(r"O|[BI]-\S+")


class DownloadError(Exception):
    """A corpus could not be fetched or is not in the expected format."""


@dataclass
class Document:
    """Sentences of (token, tag) pairs; `id` is None where the source marks no documents."""

    id: str | None
    sentences: list[list[tuple[str, str]]] = field(default_factory=list)


def fetch(url: str, timeout: float) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=timeout) as response:
            return response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DownloadError(f"cannot download {url}: {error}") from error


def parse(data: bytes, name: str) -> list[Document]:
    """Read tab-separated columns, token first and tag last, turning a stray I- tag into B-."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DownloadError(f"{name} is not UTF-8: {error}") from error
    documents = [Document(None)]
    sentence: list[tuple[str, str]] = []
    # Not splitlines(): it also breaks at Unicode separators, which tweets can contain.
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith(DOCSTART):  # -DOCSTART- -<id>- O O
            documents.append(Document(line.removeprefix(DOCSTART).lstrip(" \t-")))
            sentence = []
        elif not line.strip():
            sentence = []
        else:
            columns = line.rstrip().split("\t")
            token, tag = columns[0], columns[-1]
            if len(columns) < 2 or not TAG.fullmatch(tag):
                raise DownloadError(f"{name}, line {number}: expected a token and a BIO tag")
            if not token.strip():
                continue
            if tag.startswith("I-") and (not sentence or sentence[-1][1][2:] != tag[2:]):
                tag = f"B-{tag[2:]}"
            if not sentence:
                documents[-1].sentences.append(sentence)
            sentence.append((token, tag))
    documents = [document for document in documents if document.sentences]
    if not documents:
        raise DownloadError(f"{name} has no sentences")
    return documents


def render(documents: Iterable[Document], types: Collection[str] | None = None) -> str:
    """Format documents as two columns, keeping only `types` if given."""
    lines = []
    for document in documents:
        if document.id is not None:
            lines.append(f"{DOCSTART}\tO\n\n")
        for sentence in document.sentences:
            for token, tag in sentence:
                lines.append(f"{token}\t{tag if types is None or tag[2:] in types else 'O'}\n")
            lines.append("\n")
    return "".join(lines)


def is_rss(document: Document) -> bool:
    """MobIE identifies a feed item by its URL and a tweet by its number."""
    return (document.id or "").startswith("http")


def mobie(base_url: str, timeout: float) -> dict[str, str]:
    url = f"{base_url}/{MOBIE_ARCHIVE}"
    data = fetch(url, timeout)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {s: archive.read(f"{s}.conll2003") for s in ("train", "dev", "test")}
    # zipfile has no common base class for what a damaged header or stream raises.
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
        raise DownloadError(f"damaged archive {url}: {error}") from error
    splits = {split: parse(raw, f"MobIE {split}.conll2003") for split, raw in members.items()}
    pooled = [document for documents in splits.values() for document in documents]
    return {f"{split}.conll": render(documents) for split, documents in splits.items()} | {
        "rss.conll": render((d for d in pooled if is_rss(d)), TRAFFIC_TYPES),
        "twitter.conll": render((d for d in pooled if not is_rss(d)), TRAFFIC_TYPES),
        "taxonomy.tsv": "".join(f"{child}\t{parent}\n" for child, parent in MOBIE_PARENTS.items()),
    }


def wnut17(base_url: str, timeout: float) -> dict[str, str]:
    urls = {split: f"{base_url}/{WNUT_FOLDER}/{name}" for split, name in WNUT_FILES.items()}
    return {f"{split}.conll": render(parse(fetch(u, timeout), u)) for split, u in urls.items()}


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        partial.write_bytes(text.encode("utf-8"))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def seconds(text: str) -> float:
    value = float(text)
    if not 0 < value <= 86400:
        raise argparse.ArgumentTypeError("must be above 0 and at most 86400")
    return value


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dest", metavar="DEST", type=Path, help="folder to write into")
    parser.add_argument(
        "--base-url",
        default=BASE_URL,
        help="server with OWNER/REPO/BRANCH/FILE paths (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=60,
        help="seconds to wait for a silent server (default: %(default)s)",
    )
    args = parser.parse_args(argv)
    corpora = (("mobie", mobie, MOBIE_CREDIT), ("wnut17", wnut17, WNUT_CREDIT))
    try:
        for folder, download, credit in corpora:
            for name, text in download(args.base_url.rstrip("/"), args.timeout).items():
                write_atomically(args.dest / folder / name, text)
            print(f"{credit}\n  licence: {LICENCE}\n  written to {args.dest / folder}")
    except (DownloadError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
