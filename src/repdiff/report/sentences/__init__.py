"""The sentences of a verdict, in a module for each subject."""
