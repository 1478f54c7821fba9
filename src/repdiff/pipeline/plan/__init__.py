"""From a configuration to jobs and their keys. Nothing here imports torch."""
