"""A loopback HTTP proxy in front of the tests' own Azurite. It injects faults that only the real service has."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import ssl
import threading
import urllib.parse

from .ports import claim_port

COSMOS_RESERVED = {"id", "rid", "ttl", "etag", "resourceid"}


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

    # The ways to handle a request, from which `choose` picks:

    def forward(self):
        self.answer(*self.ask_server())

    def throttle(self):
        self.answer(503, [("x-ms-error-code", "ServerBusy")], b"")

    def refuse(self):
        self.answer(400, [("x-ms-error-code", "InvalidInput")], b"")

    def fail(self):
        """Forwards the request, but reports an error."""
        self.ask_server()
        self.answer(500, [], b'{"odata.error":{"code":"OperationTimedOut"}}')

    def lose_reply(self):
        self.ask_server()
        self.close_connection = True

    def hold(self):
        """Holds the request until the proxy's recover() is called, and then forwards it."""
        with self.server.holding() as gate:
            gate.wait()
            reply = self.ask_server()
        self.answer(*reply)

    def time_out(self):
        """Answers 504 at once, as a gateway would, but still forwards the request when recover() is called."""
        with self.server.holding() as gate:
            self.answer(504, [("Connection", "close")], b"")
            self.close_connection = True
            self.connection.shutdown(2)
            gate.wait()
            self.ask_server()

    def empty_page(self):
        """Returns an empty page that continues at the requested page. The first page has no such tokens."""
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        tokens = [("x-ms-continuation-" + name, value) for name, value in query.items() if name.startswith("Next")]
        self.answer(*((200, tokens, b'{"value":[]}') if tokens else self.ask_server()))

    def as_cosmos(self):
        """Imposes what Microsoft documents of Cosmos DB's Table API, where that differs from Table Storage."""
        entities = [json.loads(line) for line in self.seen.body.splitlines() if line.startswith(b"{")]
        if any(len(entity.get("RowKey", "")) > 255 or COSMOS_RESERVED & set(map(str.lower, entity))
               for entity in entities):
            return self.answer(400, [("x-ms-error-code", "BadRequest")], b"")
        status, headers, body = self.ask_server()
        if self.command == "GET" and status == 200:  # Its results are not sorted by key.
            body = json.dumps({"value": json.loads(body)["value"][::-1]}).encode()
        return self.answer(status, [(name, value.replace("TableNotFound", "ResourceNotFound"))
                                    for name, value in headers], body.replace(b"TableNotFound", b"ResourceNotFound"))

    def log_message(self, *_):
        pass


class TableProxy(http.server.ThreadingHTTPServer):
    """Set `choose` to a function that takes a Request, and returns the name of the method that handles it."""

    request_queue_size = 64

    def __init__(self, behind, certificate=None):
        self.behind, self.port = behind, claim_port()
        self.requests, self.held, self.changed = [], 0, threading.Condition()
        self.gate = threading.Event()
        self.recover()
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

    def recover(self):
        """Stops injecting faults. Returns once all held requests have reached the server."""
        self.choose = lambda request: "forward"
        with self.changed:
            self.gate.set()
            self.changed.wait_for(lambda: not self.held)
            self.gate = threading.Event()

    def handle_error(self, *_):
        """Ignores errors, since a client that is killed drops its connection."""

    def close(self):
        self.recover()
        self.shutdown()
        self.server_close()
