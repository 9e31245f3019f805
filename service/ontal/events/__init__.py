"""Turns what the engine finds into events, and hands them to readers."""
