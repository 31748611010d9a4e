"""Everything in dataloader-engine that touches the outside world, one module for each part."""
