"""From labels and features to a model."""
