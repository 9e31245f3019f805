"""Highlight clips: a ring of packets for each stream, cut into MP4 files and served."""
