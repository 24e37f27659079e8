"""What a task gives its job, in no backend's terms: a profile, connections, files and SQL."""
