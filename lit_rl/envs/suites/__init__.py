"""Finding environments by id, and what the well-known suites need."""
