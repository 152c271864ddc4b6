"""Making environments, stepping them, and translating their spaces."""
