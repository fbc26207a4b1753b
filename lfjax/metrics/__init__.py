"""Metrics that compare candidates with references, and the quality labels made from them."""
