"""Video features, the networks, their training and their registry."""
