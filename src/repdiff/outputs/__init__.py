"""The kinds of output that models give, and how two outputs of each kind are compared."""
