"""A small OpenAI-compatible server on loopback, whose behaviour each test sets."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text="3", tokens=("3",), finish="stop", logprobs=True, **message):
    content = [{"token": token, "logprob": -0.25 * (index + 1)} for index, token in enumerate(tokens)]
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    choice["logprobs"] = {"content": content} if logprobs else None
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": len(tokens)}}


def refusal(status, message, headers=None):
    return status, {"error": {"message": message}}, headers or {}


@contextmanager
def serving(respond):
    """Yields the server, with `.url`, and `.seen`: each request's body, with its Authorization header."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append(body | {"authorization": self.headers["Authorization"]})
            status, payload, headers = (*respond(body), {})[:3]
            data = json.dumps(payload).encode()
            with suppress(ConnectionError):  # the client may have been killed
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
