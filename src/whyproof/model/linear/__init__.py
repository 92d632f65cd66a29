"""Linear models: a sum of one term per feature.

`terms` evaluates them, and `trees` states a term on finitely many cells as a graph. A weight on a
number has no such cells, so `grid` makes a model of graphs for each row that is asked about.
"""
