"""Finding out the facts of a task by playing it."""
