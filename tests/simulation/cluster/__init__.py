"""The model cluster."""
