"""What is known of an application and what follows from it. Pure: no I/O and no clock."""
