"""Choosing which cases of a test belong to the quick run."""

import pytest


def seeds(count, quick=3):
    """The first few seeds are in the quick run, and the rest are slow."""
    return [pytest.param(seed, marks=[pytest.mark.slow] if seed >= quick else []) for seed in range(count)]
