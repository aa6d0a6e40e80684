"""Raw text: cutting it into sentences and tokens, and normalising words."""
