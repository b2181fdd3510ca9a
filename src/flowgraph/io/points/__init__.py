"""The reader for CSV tables of detections."""
