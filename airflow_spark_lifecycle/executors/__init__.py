"""Follows a driver's executors during a wait, and notices a driver that makes no progress. Start at `watch.py`."""
