"""Keys, records, locks and progress."""
