"""The work behind `ontal detect`."""
