"""Runs programs in order to learn something."""
