"""What is predicted: one class, several labels, or a number. Each kind is a `Target`."""
