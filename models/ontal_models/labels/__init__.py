"""Point and segment labels: reading, checking, sampling and simulating them."""
