"""The one decoding loop, for the in-process LLM and for T5."""
