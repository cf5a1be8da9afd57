from msgspec import Struct


class Speeds(Struct):
    """What `doctor --measure` finds. None where it could not be measured, or never happened."""

    launch_latency_s: float | None = None
    sync_latency_s: float | None = None
    event_inflation_s: float | None = None
    to_device_bytes_per_s: float | None = None
    from_device_bytes_per_s: float | None = None
    memory_bytes_per_s: float | None = None
    flops: float | None = None
    largest_buffer_bytes: int | None = None
    largest_matrix_tried: int | None = None
    beats_host_from: int | None = None
    beats_host_with_transfers_from: int | None = None
    failures: list[str] = []
