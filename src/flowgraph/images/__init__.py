"""Frame access and image operations that the detectors share."""
