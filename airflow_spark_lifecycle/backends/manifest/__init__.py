"""What the backends that submit a SparkApplication share."""
