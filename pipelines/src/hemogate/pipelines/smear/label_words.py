"""The words in which a table says whether a smear was abnormal."""

LABEL_WORDS = dict.fromkeys(("true", "yes", "y", "abnormal", "positive", "pos", "+"), 1.0)
LABEL_WORDS |= dict.fromkeys(("false", "no", "n", "normal", "negative", "neg"), 0.0)
