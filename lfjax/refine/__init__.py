"""Post-editing: a programmer names words to insert and delete, and an interpreter rewrites the draft."""
