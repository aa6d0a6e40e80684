"""Conditional random fields over integer attributes and labels. No strings."""
