"""Fit, score and decode a T5."""
