"""Sizes far past any real use, which several arguments or spaces share."""

WIDEST, DEEPEST = 16_384, 100
"""A layer's units, and a network's layers."""
MOST_WEIGHTS = 2**29
"""In one layer, with all the members of an ensemble."""
LARGEST_BATCH = 2**24
LARGEST_BOX = 2**26
MOST_OPTIONS = 1_000_000
"""Of a discrete space, summed over its parts."""
MOST_SINGLE_ENVIRONMENTS = 16_384
