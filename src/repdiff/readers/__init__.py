"""Files and stores as arrays and tables."""
