"""Labelled text: its types, tag schemes, readers and writers."""
