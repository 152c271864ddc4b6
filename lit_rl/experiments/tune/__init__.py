"""A search for settings, by Optuna, whose trials are a sweep's runs."""
