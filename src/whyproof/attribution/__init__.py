"""Shapley values under any distribution over feature orders."""
