"""The features that a model has when its settings name none."""

DEFAULT_FEATURES = (
    "bias", "word", "norm", "shape", "brief",
    "prefix1", "prefix2", "prefix3", "prefix4", "prefix5", "prefix6",
    "suffix1", "suffix2", "suffix3", "suffix4", "suffix5", "suffix6", "ngram4",
    "norm[-2]", "norm[-1]", "norm[1]", "norm[2]", "norm[-4..-1]", "norm[1..4]",
    "brief[-2]", "brief[-1]", "brief[1]", "brief[2]",
    "norm[-1] norm[0]", "norm[0] norm[1]", "brief[-1] brief[0] brief[1]",
    "norm[-1] brief[0]", "brief[0] norm[1]",
    "bracket norm", "outer", "inner",
    # These have no effect unless the settings give their source.
    "gazetteer", "gazetteer[-1]", "gazetteer[1]", "pattern", "pattern[-1]", "pattern[1]",
    "vector", "cluster32", "cluster128", "cluster512", "cluster512[-1]", "cluster512[1]",
    "cluster128[-1]", "cluster128[1]", "cluster128[-4..-1]", "cluster128[1..4]",
    "cluster32[-2]", "cluster32[2]", "cluster32[-1] cluster32[0]", "cluster32[0] cluster32[1]",
)  # fmt: skip
DEFAULT_STEPS = ("unicode", "urls", "hashtags", "case", "umlauts", "stretched", "digits")
