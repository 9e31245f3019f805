"""What the labelling page and the live page share."""
