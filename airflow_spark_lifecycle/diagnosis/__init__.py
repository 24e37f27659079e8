"""Says why a job failed, from its log and its pods. A new rule goes into `rules.py`."""
