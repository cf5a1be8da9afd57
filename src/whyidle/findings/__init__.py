"""Turns a ledger into advice. Each module in `unused` and `underused` is one rule."""
