import ctypes

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune_allocator() -> None:
    """glibc would keep what each thread frees for that thread, and large arrays' memory for good.
    A block's arrays stay in the heap, where they cost no page faults. No program inherits this."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_ARENA_MAX, 1)
        set_option(_MMAP_THRESHOLD, 8 << 20)
        set_option(_TRIM_THRESHOLD, 32 << 20)
