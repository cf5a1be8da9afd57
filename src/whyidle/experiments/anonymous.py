"""Keeps who and where out of files that are meant to be shared."""

import contextlib
import getpass
import re
import socket
from pathlib import Path


def anonymous(text: str) -> str:
    with contextlib.suppress(RuntimeError):
        if len(home := str(Path.home())) > 1:
            text = re.sub(rf"{re.escape(home)}(?![\w.-])", "~", text)
    host = socket.gethostname()
    names = {host: "HOST", host.partition(".")[0]: "HOST"}
    with contextlib.suppress(OSError, KeyError):
        names[getpass.getuser()] = "USER"
    for name, stand_in in names.items():
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", stand_in, text) if name else text
    return text
