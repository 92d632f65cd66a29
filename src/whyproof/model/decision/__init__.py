"""From a model's sums of leaves to its prediction, exactly as the source library gets there.

`rule` evaluates and composes that arithmetic, with the functions in `links`. `regions` bounds it.
For a combination of members, `combined` and `demands` do that with `quantities` and `curves`.
"""
