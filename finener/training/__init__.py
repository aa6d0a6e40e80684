"""From a corpus to a model: what happens on the shards, and what the driver does."""
