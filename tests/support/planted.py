"""A synthetic feature-selection problem whose answer is known."""

import numpy as np


def planted_features(seed, count=300, width=30, planted=5):
    """Rows, a target that is the sum of `planted` of their columns plus noise, and the mask of those."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, width))
    mask = random.permutation(width) < planted
    return rows, rows[:, mask].sum(axis=1) + random.normal(size=count), mask
