"""Checking other implementations, and this one."""
