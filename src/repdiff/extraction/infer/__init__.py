"""Finding out, from a few small passes, whatever a network's adapter has not declared."""
