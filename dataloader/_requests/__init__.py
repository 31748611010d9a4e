"""What a caller can ask of a loader."""
