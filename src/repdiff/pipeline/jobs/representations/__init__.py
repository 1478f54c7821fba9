"""The representations whose loss–capacity curves are compared."""
