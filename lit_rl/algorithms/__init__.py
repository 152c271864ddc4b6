"""The base modules and one module for each algorithm."""
