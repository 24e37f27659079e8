"""Our costs beside those of the stock operator, on a real API server. Run `python -m benchmarks --help`."""
