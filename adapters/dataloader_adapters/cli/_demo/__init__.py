"""`dataloader demo`."""
