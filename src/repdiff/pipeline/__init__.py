"""The workflow: all that knows Snakemake or the configuration. The library never imports it."""
