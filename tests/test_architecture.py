"""Imports point one way: each layer uses only those below it."""

import ast

from support import ROOT

LAYERS = [
    "__main__ __init__",
    "cli",
    "conversion saved_predictions tuning tree_crf",
    "tagging cross_validation",
    "integrations",
    "recognizer",
    "training crfsuite_model",
    "decoding",
    "model evaluate",
    "features labelling pages",
    "corpus crf engines",
    "config hierarchy optimize",
    "kernels model_file text",
    "caching files",
    "arrays errors",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def test_imports_point_down():
    upward = []
    for path in (ROOT / "finener").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("finener."):
                used = node.module.split(".")[1]
                if used != own and DEPTH[used] <= DEPTH[own]:
                    upward.append(f"{path.relative_to(ROOT)} imports {node.module}")
    assert not upward
