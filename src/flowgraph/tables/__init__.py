"""Detections, results, and the tables that hold them."""
