"""An old model against a new one. `planning` checks what was given, and `measuring` runs it."""
