"""Says whether a program used the GPU, and why the GPU sat idle.

The command line and its JSON are the interface. Every submodule is private.
"""

__all__: list[str] = []
