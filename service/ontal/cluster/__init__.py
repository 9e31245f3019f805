"""More than one server on one store: who pulls which camera, and running them on Ray."""
