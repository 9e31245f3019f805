"""Turns what the engine finds into events, stores them, and hands them to readers."""
