"""The way from what a user gives `diff` to two records, with every early refusal."""
