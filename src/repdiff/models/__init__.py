"""Naming a model, loading it through an adapter, and reading its layers."""
