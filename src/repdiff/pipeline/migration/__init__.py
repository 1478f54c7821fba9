"""Adopting the data sets, models and checkpoints that earlier releases left in a cache."""
