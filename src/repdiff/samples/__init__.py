"""The samples that models are shown: opening them, joining by id and holding out."""
