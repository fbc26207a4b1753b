"""The reranker: its input layouts, model, loss, training and scoring."""
