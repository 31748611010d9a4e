"""Everything in dataloader-engine that touches the outside world, one module for each part."""

import dataloader  # noqa: F401, as it decides whether compiled modules are used, ours included
