"""Sends server.py some requests. The argument is a pause between them, in seconds."""

import socket
import sys
import time
from pathlib import Path

for _ in range(12):
    with socket.create_connection(("127.0.0.1", int(Path("port").read_text()))) as connection:
        connection.recv(4)
    time.sleep(float(sys.argv[1]))
