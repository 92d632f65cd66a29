"""The publications' classifiers and the demo."""

from whyproof.examples.classifiers import (
    family_a,
    family_b,
    family_c,
    kappa1,
    kappa2,
    kappa_a,
    kappa_b1,
    kappa_b2,
    kappa_c1,
    kappa_c2,
    meningitis,
    screening,
    watermelon,
)

__all__ = [
    "family_a",
    "family_b",
    "family_c",
    "kappa1",
    "kappa2",
    "kappa_a",
    "kappa_b1",
    "kappa_b2",
    "kappa_c1",
    "kappa_c2",
    "meningitis",
    "screening",
    "watermelon",
]
