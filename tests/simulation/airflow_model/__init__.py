"""The model of Airflow, which runs the real operator and trigger."""
