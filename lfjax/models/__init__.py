"""Flax NNX models that load Hugging Face checkpoints, and the decoding loop."""
