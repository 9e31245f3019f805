"""A scene that ontal draws itself, and the way from it to a live detector."""
