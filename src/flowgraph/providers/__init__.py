"""Potential providers: each combines detections and an association model into a `FlowGraph`."""
