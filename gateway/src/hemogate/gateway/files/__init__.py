"""Files as inputs for `score`, `replay` and `fit`."""
