"""Runs a program and watches it from outside. This is where Linux is assumed."""
