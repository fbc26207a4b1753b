"""Choosing one candidate from each list: arithmetic on columns of scores."""
