"""The Explainer and its results: the only place that ties the other packages together."""
