"""A policy as ONNX, or as C."""
