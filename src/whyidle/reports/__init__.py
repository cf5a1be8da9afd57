"""Renders a diagnosis. Each format is one module."""
