"""Measures what a job took, and advises on its sizes. A new field of the report goes into `fields.py`."""
