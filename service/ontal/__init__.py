"""The ontal server and command line."""
