"""A trained model, and its parts in the model file."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from finener.arrays import Array
from finener.config import Config
from finener.corpus.schemes import split_tag
from finener.crf.chain import Chain
from finener.crf.linear import Layout
from finener.crf.transitions import Transitions
from finener.features.index import RESERVED, Attributes
from finener.features.recipe import Recipe
from finener.labels import Labels
from finener.model_file import Parts, require


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    attributes: Attributes
    labels: Labels
    chain: Chain
    training: dict[str, Any]  # What it was trained on, and why that stopped.
    # Sorted hashes of the entities it was trained on. Empty if they are not known.
    mentions: Array = field(default_factory=lambda: np.empty(0, np.uint64))

    @property
    def config(self) -> Config:
        return self.recipe.config

    def parts(self) -> Parts:
        transitions = self.chain.transitions
        return Parts(
            {
                **self.recipe.parts(),
                "training": self.training,
                "mentions": self.mentions,
                "attributes/keys": self.attributes.keys,
                "attributes/values": self.attributes.values,
                "chain/labels": self.labels.names,
                "chain/start": self.chain.layout.start,
                "chain/label": self.chain.layout.label,
                "chain/moves": np.array([transitions.allowed, transitions.weighted]),
                "chain/ends": np.array([transitions.can_start, transitions.can_end]),
                "chain/weights": self.chain.weights,
            }
        )

    @classmethod
    def from_parts(cls, parts: Parts) -> "Model":
        """Kernels check no bounds, so every index is checked here."""
        recipe = Recipe.from_parts(parts)
        values = parts.strings("attributes/values")
        require(tuple(values[: len(RESERVED)]) == RESERVED, "attributes/values")
        keys = parts.array("attributes/keys", np.int32, (None, recipe.key_width))
        require(len(keys) > 0 and keys.min() >= 0 and not keys[0].any(), "attributes/keys")
        require(keys[:, 0].max() <= len(recipe.config.features), "attributes/keys")
        require(keys[:, 1:].max(initial=0) < len(values), "attributes/keys")

        names = parts.strings("chain/labels")
        plain = recipe.config.scheme == "plain"
        require(len(names) > 0 and (plain or all(map(split_tag, names))), "chain/labels")
        n = len(names)
        label = parts.array("chain/label", np.uint16, (None,), below=n)
        layout = Layout(parts.starts("chain/start", len(keys), len(label)), label, n)
        allowed, weighted = parts.array("chain/moves", np.bool_, (2, n, n))
        require(allowed.any() and (allowed >= weighted).all(), "chain/moves")
        transitions = Transitions(allowed, weighted, *parts.array("chain/ends", np.bool_, (2, n)))
        weights = parts.array("chain/weights", np.float32, (len(label) + transitions.n_weights,))
        chain = Chain(layout, transitions, weights)
        training, mentions = parts.mapping("training"), parts.array("mentions", np.uint64, (None,))
        return cls(
            recipe, Attributes(keys, values), Labels(names, plain=plain), chain, training, mentions
        )
