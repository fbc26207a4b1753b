"""The reranker that learns faithfulness: its lists, its training, and its verdicts."""
