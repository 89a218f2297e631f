"""Scaled and block formats: value = element x scale x tensor scale."""
