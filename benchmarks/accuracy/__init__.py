"""Accuracy on labelled recordings: `python -m benchmarks.accuracy --help`."""
