"""Comparisons, intervals and curves of inputs that have been opened."""
