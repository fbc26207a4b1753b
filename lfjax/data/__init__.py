"""Rows, their readers, the public data sets and splits. Nothing here imports JAX."""
