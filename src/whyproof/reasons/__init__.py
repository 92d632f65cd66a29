"""The oracle, and the searches for reasons and contrasts built on it."""
