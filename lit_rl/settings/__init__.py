"""Checking, describing and storing the arguments that users give. Nothing here imports torch."""
