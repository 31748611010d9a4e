"""`dataloader store`."""
