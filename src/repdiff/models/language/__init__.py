"""Language models: the tokens that each reads, where two can be compared, and what they write."""
