"""Candidate lists: exemplars, prompts and sampling."""
