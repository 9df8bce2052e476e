import json
import ssl
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from npubench.loadgen.datasets.prompts import open_prompts
from npubench.loadgen.targets.http.endpoint import Endpoint
from npubench.loadgen.targets.http.system import HttpSystem

STREAM = (
    b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n'
    b'data: {"choices":[{"delta":{"content":"b"},"finish_reason":"length"}]}\n\n'
    b"data: [DONE]\n\n"
)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    timeout = 30

    def do_GET(self):
        self.server.heard.append((self.path, self.headers, None))
        self.answer(200, json.dumps({"data": [{"id": name} for name in self.server.models]}).encode())

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.path, self.headers, self.body))
        self.number = sum(body is not None for _, _, body in self.server.heard) - 1  # first contact is 0
        self.server.reply(self)

    def answer(self, status=200, body=STREAM, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.wfile.flush()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        """Clients here hang up on purpose."""


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture
def serve():
    """For what the scripted server cannot do: TLS, and replies that a test writes byte by byte."""

    def start(reply=Handler.answer, *, models=("m",), certificate=None, clients_of=None):
        server = stack.enter_context(Server(("127.0.0.1", 0), Handler))
        server.reply, server.models, server.heard = reply, models, []
        server.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}/v1"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            if clients_of:
                context.verify_mode = ssl.CERT_REQUIRED
                clients_of.configure_trust(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)

        def run():
            with suppress(OSError):
                server.serve_forever(0.01)

        threading.Thread(target=run, daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def connect():
    """Opens a system of three generated prompts."""

    def open_system(*servers, samples=3, tokenizer=None, system=HttpSystem, **options):
        endpoint = Endpoint(tuple(server.url for server in servers), **{"timeout_ns": 20 * 10**9} | options)
        prompts = open_prompts(samples=samples, input_tokens=8, output_tokens=4)
        prompts.tokenizer = tokenizer
        return stack.enter_context(system(endpoint, prompts))

    with ExitStack() as stack:
        yield open_system
