"""Paths and helpers that several test files share."""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
TRAIN = ROOT / "corpora" / "traffic-de" / "train.conll"
TEST = ROOT / "corpora" / "traffic-de" / "test.conll"
REFERENCE = ROOT / "configs" / "reference.yaml"
FINENER = [sys.executable, "-m", "finener"]


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def error_line(result):
    """The one line of a refusal."""
    errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert len(errors) == 1 and result.stderr.endswith(errors[0] + "\n"), result.stderr
    return errors[0]
