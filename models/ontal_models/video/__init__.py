"""From files, URLs and packets to evenly sampled pictures. Importing this loads no torch."""
