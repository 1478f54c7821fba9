"""The training of classifiers and encoders, with what it needs to resume after a kill."""
