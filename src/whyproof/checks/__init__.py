"""Claims about a whole model, proved over its domain or refuted by an example.

`claims` states the four kinds. Three of them compare two predictions, which `pairs` searches for.
"""
