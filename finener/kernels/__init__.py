"""Compiled loops: arrays in, arrays out. Callers check shapes and indices."""
