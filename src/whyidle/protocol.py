"""What the C recorder and the Python side agree on: records, codes and environment variables.

`make generated` writes this as native/base/protocol.h."""

from enum import StrEnum

SPOOL_VERSION = 2
CHUNK_BYTES = 5 * 65536  # a whole number of records and of pages, for pages of up to 64 KiB
MAX_DEVICES = 64  # of one process
FIRST_FUNCTION_OP = 16  # from here on, each process names its own codes in its journal
MAX_DIGESTS, DIGEST_MARKS = 256, 1016
TIMING_IS_SHARE = 1  # a tracer's `submitted`, for a command that was timed together with others
VULKAN_ERRORS = -100_000  # is added to them, since they are negative as OpenCL's are
WAIT_SLOTS = 4093  # of `all.waits`: see native/hook/windows/waiting.c

# Byte offsets in CPython's 64-bit builds that have a GIL, by minor version: a thread's frame; a C
# frame's; a frame's code, caller and owner; a code object's instructions and first line; an ASCII
# string's text; a code object's file. In 3.11 and 3.12 a C frame stands between the thread and its
# Python frame. In 3.10 a frame has no owner, and a code object only points to its instructions.
PYTHON_LAYOUTS = {
    10: (24, -1, 32, 24, -1, 48, 40, 48, 104),
    11: (56, 8, 32, 48, 69, 184, 72, 48, 112),
    12: (56, 0, 0, 8, 70, 192, 68, 40, 112),
    13: (72, -1, 0, 8, 70, 200, 68, 40, 112),
    14: (72, -1, 0, 8, 74, 208, 68, 40, 112),
}


# Plain numbers, since numpy would widen a column of bytes to meet an enum.
class Op:
    EMPTY = 0
    THREAD = 1  # whose records follow. value: thread id, handle: a chunk's first slot
    TIMING = 2  # device clock. value: queued, handle: submitted, owner: the command's slot
    WAITS_ON = 3  # handle: an event, owner: the slot of the call that waits for it
    CPU_CLOCK = 4  # value: the thread's CPU time at `start`
    COLLECT = 5  # the recorder's own time, spent reading events
    SLEEP = 6  # value: nanoseconds asked for
    REGION = 7  # one as a visit begins, with no `end`, and one as it ends. value: its name's key


class Flag:
    FAILED = 1  # value holds the error code
    BLOCKING = 2  # what it waits for had finished when it returned
    NESTED = 4  # made from a callback inside another call
    TIMED = 8
    CHOSEN = 16  # timed for being new or long, so not a fair sample
    PAGEABLE = 32  # a copy from or to memory that is not pinned, or an allocation in the host's
    WRITES = 64  # a copy that turned out to be from the host
    READS = 128  # or to it


class Entry:
    """Whether a new process was made to load the recorder, or why not."""

    MADE = 0
    OTHER_PROCESSOR = 1
    GUARDED = 2
    PROTECTED = 3


class Variable(StrEnum):
    SPOOL = "WHYIDLE_SPOOL"
    VARIABLES = "WHYIDLE_VARIABLES"  # patterns of the program's variables that are recorded
    EXACT = "WHYIDLE_EXACT"
    DORMANT = (
        "WHYIDLE_DORMANT"  # calls are recorded only while the first byte of `all.awake` is set
    )
    DISK_CAP = "WHYIDLE_DISK_CAP"
    REMEDIES = "WHYIDLE_REMEDIES"
    WRITES = "WHYIDLE_WRITES"
    GUARD = "WHYIDLE_GUARD"  # see native/hook/linux/guard.c
    CUPTI = "WHYIDLE_CUPTI"
    KEEP_CUPTI = "WHYIDLE_KEEP_CUPTI"
    CUPTI_FOUND = "WHYIDLE_CUPTI_FOUND"
    LAUNCHER = "WHYIDLE_LAUNCHER"


# Each field's name and size in bytes, and an array's length.
RECORD = (
    ("start", 8),  # on the monotonic clock
    ("end", 8),
    ("value", 8),  # bytes, or the id of a launch config, build or kernel name
    ("handle", 8),  # the event or memory object that the call made or took
    ("owner", 4),  # the queue; for an allocation, the device
    ("site", 2),
    ("op", 1),
    ("flags", 1),
)
# All that is stored of the first chunk of a `.live` file.
SPOOL_HEADER = (
    ("magic", 1, 8),
    ("version", 8),
    ("stopped_at", 8),
    ("launches_after_stop", 8, MAX_DEVICES),
)
