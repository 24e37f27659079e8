"""Spark with no Spark operator: we create the driver pod ourselves."""
