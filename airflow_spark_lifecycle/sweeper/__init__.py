"""The sweeper finishes what tasks have left undone."""
