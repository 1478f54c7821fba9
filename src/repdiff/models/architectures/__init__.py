"""The networks that the workflow trains."""
