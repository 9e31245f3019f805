"""Messages and stubs generated from proto/ontal/v1 by proto/generate.py."""
