"""Adapters for other tools. They hold no maths of their own."""
