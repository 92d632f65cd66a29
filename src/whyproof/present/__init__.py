"""Plots, the HTML report and text, all drawn from plain data."""
