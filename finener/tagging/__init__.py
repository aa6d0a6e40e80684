"""Tagging files and feeds: records in, records out, in order."""
