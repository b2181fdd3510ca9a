"""Readers and writers for tracks, one module per format."""
