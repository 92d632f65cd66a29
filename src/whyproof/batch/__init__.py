"""Attributions, reasons and audits for every row of a large file, on one machine or a cluster."""

from whyproof.batch.chunks import DataFile
from whyproof.batch.reading.grid import FileOptions
from whyproof.batch.runner import Batch, Outcome

__all__ = ["Batch", "DataFile", "FileOptions", "Outcome"]
