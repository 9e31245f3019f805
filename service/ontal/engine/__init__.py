"""Batches snippets from all streams through the backbones and detectors."""
