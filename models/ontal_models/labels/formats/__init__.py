"""One reader for each kind of label file. Each yields records for `Labels.collect`."""
