"""The studies: a folder for each, and a line in the registry."""
