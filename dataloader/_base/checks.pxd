# Compiled for the loaders that are built with options. Nothing here needs a C type.
