"""Readers that turn fitted estimators, pipelines and model files into a Model."""
