"""What all exported models share: feeding their inputs, and the files that lie beside them."""
