"""Plumbing that knows nothing of Theano's graphs or of findings."""
