"""What users hold, and the wiring of the layers beneath it."""
