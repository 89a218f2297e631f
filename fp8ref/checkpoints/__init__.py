"""Safetensors files: fp8ref's own, and the conventions of published models."""
