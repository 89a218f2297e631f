"""Dask arrays (`chunked`) and xarray objects (`labelled`), reached through `codec.dispatch`.

Each takes its own layer off the operands and calls the library again, so neither computes.
"""
