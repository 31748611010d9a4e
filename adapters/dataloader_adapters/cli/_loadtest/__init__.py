"""`dataloader loadtest`."""
