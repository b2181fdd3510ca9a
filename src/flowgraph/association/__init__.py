"""From `Detections` to the potentials of links and events."""
