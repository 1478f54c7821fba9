"""The rules that studies share: how each is planned, and what its job does."""
