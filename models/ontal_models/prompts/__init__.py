"""The preview: detecting actions from their names alone, with no labels."""
