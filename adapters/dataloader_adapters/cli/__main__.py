"""`python -m dataloader_adapters.cli` is the `dataloader` command."""

from . import main

raise SystemExit(main())
