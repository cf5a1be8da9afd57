"""Workloads to try whyidle on. They import nothing else of it."""
