"""What a job is told of an Airflow connection. Errors never quote a connection's values."""
