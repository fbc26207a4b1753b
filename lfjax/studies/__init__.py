"""The studies of `lfjax study`. Each is a set of runs that share the cache, and ends in a table and a plot."""
