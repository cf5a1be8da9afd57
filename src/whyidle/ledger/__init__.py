"""Gives every moment of each device to one cause."""
