"""From sampled pictures to one feature for each snippet."""
