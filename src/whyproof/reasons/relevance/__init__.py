"""Deciding which features are in some reason."""
