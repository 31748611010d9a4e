# Compiled, as every `load_many` goes through it. Nothing here needs a C type.
