"""A graph as one C file: rewrites, then steps, then kernels, then source, then a library."""
