"""Compilation, threads, deadlines and progress: what every computation needs."""
