"""Collecting experience, and streaming it to Lightning."""
