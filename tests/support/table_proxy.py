"""A loopback HTTP proxy before the tests' own Azurite, with the faults that only the real service has."""

import contextlib
import dataclasses
import http.client
import http.server
import ssl
import threading
import urllib.parse

from .ports import claim_port


@dataclasses.dataclass
class Request:
    method: str
    path: str
    body: bytes
    client_port: int


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.seen = Request(self.command, self.path, body, self.client_address[1])
        self.server.requests.append(self.seen)
        getattr(self, self.server.choose(self.seen))()

    do_GET = do_PUT = do_POST = do_DELETE = serve

    def ask_server(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.behind)) as connection:
            connection.request(self.command, self.path, self.seen.body, dict(self.headers))
            reply = connection.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection", "keep-alive"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    # The fates of a request:

    def forward(self):
        self.answer(*self.ask_server())

    def throttle(self):
        self.answer(503, [("x-ms-error-code", "ServerBusy")], b"")

    def refuse(self):
        self.answer(400, [("x-ms-error-code", "InvalidInput")], b"")

    def fail(self):
        """The work is done, and the answer says otherwise."""
        self.ask_server()
        self.answer(500, [], b'{"odata.error":{"code":"OperationTimedOut"}}')

    def lose_reply(self):
        self.ask_server()
        self.close_connection = True

    def hold(self):
        """It reaches the server when the proxy is mended."""
        with self.server.holding() as gate:
            gate.wait()
            reply = self.ask_server()
        self.answer(*reply)

    def time_out(self):
        """The same, but a gateway gives up on it at once."""
        with self.server.holding() as gate:
            self.answer(504, [("Connection", "close")], b"")
            self.close_connection = True
            self.connection.shutdown(2)
            gate.wait()
            self.ask_server()

    def empty_page(self):
        """It leads back to the page that was asked for. The first page has no tokens for that."""
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        tokens = [("x-ms-continuation-" + name, value) for name, value in query.items() if name.startswith("Next")]
        self.answer(*((200, tokens, b'{"value":[]}') if tokens else self.ask_server()))

    def log_message(self, *_):
        pass


class TableProxy(http.server.ThreadingHTTPServer):
    """Set `choose` to a function from a Request to the name of its fate."""

    request_queue_size = 64

    def __init__(self, behind, certificate=None):
        self.behind, self.port = behind, claim_port()
        self.requests, self.held, self.changed = [], 0, threading.Condition()
        self.gate = threading.Event()
        self.mend()
        super().__init__(("127.0.0.1", self.port), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.file, certificate.key)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @contextlib.contextmanager
    def holding(self):
        with self.changed:
            self.held, gate = self.held + 1, self.gate
        try:
            yield gate
        finally:
            with self.changed:
                self.held -= 1
                self.changed.notify_all()

    def mend(self):
        """Returns once all that was held has landed."""
        self.choose = lambda request: "forward"
        with self.changed:
            self.gate.set()
            self.changed.wait_for(lambda: not self.held)
            self.gate = threading.Event()

    def handle_error(self, *_):
        """A client that is killed hangs up."""

    def close(self):
        self.mend()
        self.shutdown()
        self.server_close()
