"""The only code that imports Snakemake, reads its workflow object or parses its log.

Much of that is private to Snakemake, so repdiff accepts only the minor version that its tests run.
"""
