"""Models as they are stored, named and loaded."""
