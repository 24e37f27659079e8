"""Copies a driver's log into the task log."""
