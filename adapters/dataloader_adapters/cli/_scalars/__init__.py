"""`dataloader scalars`."""
