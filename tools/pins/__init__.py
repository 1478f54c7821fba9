"""The tool behind `make pins`. "Changing code that trains" in docs/architecture.md describes it."""
