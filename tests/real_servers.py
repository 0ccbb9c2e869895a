"""Real servers on loopback, and the small model and questions that they are tested with."""

import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    {"question": "Ada has 3 pens and buys 4 more. How many pens does she have?", "answer": 7},
    {"question": "What is 12 times 3?", "answer": 36},
    {"question": "How many legs does a spider have?", "answer": 8},
    {"question": "A café sells 20 buns for $2 each. How many dollars does it take?", "answer": 40},
    {"question": "Which is a fruit?", "choices": ["granite", "pear"], "answer": "B"},
    {"question": "What colour is snow?", "choices": ["white", "green", "black"], "answer": "A"},
]


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextmanager
def started(command, health_url, log_path, env=None):
    """Runs the server until the block ends, and then ends its workers too."""
    with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, env=env) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, log_path.read_text()[-2000:]
                with suppress(OSError), urllib.request.urlopen(health_url, timeout=5):
                    break
                time.sleep(0.1)
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                for worker in psutil.Process(server.pid).children(recursive=True):
                    worker.kill()
            server.kill()
