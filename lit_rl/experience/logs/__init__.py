"""Logged experience: tables, arrays, Minari datasets and earlier runs."""
