"""Trunks, stacked ensembles, policies and critics."""
