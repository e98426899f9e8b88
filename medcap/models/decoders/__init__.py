"""Networks from features to the next concept or word."""
