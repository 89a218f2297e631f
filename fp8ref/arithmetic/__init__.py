"""Arithmetic on codes: elementwise operations, and matrix products."""
