"""From label images to `Detections`, and from tracks back to label images."""
