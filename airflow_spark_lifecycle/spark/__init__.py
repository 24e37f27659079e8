"""Spark's own sizes, properties and log lines, which every backend shares."""
