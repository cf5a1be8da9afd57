"""Rules that turn a ledger into advice. Each module in `rules` is one rule."""
