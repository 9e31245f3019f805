"""Brings pushed and pulled streams to the engine."""
