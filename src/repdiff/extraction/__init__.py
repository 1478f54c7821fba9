"""Reading the layers of any torch module as it runs."""
