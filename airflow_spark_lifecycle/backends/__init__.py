"""One small pure module for each way of running Spark."""
