"""`ontal label`: choose frames, show them in the browser, keep the answers, and train."""
