"""Storing transitions, and sampling batches from them."""
