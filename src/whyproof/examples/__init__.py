"""The publications' classifiers and the demo."""
