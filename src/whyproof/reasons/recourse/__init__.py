"""Recourse: the nearest changes of one row that alter its prediction and that a person can make.

`columns` holds the values that a feature may move to, and how far each is. `relations` holds what
two features must have in common. `search` finds the nearest change under both, and `steps` gives a
linear model's numbers finitely many values.
"""
