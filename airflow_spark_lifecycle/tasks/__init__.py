"""The worker's side of a task, shared by the operators and the sensor."""
