"""Optimisers. They see a function from weights to a loss and its gradient, never a graph."""
