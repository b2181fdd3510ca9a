"""Lazy readers for movie files."""
