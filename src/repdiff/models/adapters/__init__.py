"""One file for each source of models. `models/registry.py` lists them, and says what each has."""
