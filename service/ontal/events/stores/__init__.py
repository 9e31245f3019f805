"""Where events, checkpoints, leases and cameras are kept: SQLite or Redis."""
