"""An HTTP proxy on loopback that tunnels to one address, as a company's does to the internet."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

PASSWORD = "proxy-password"


@contextlib.contextmanager
def forward_proxy(server_url, *, needs_password=False, tls=None):
    """Gives the server. Its `tunnels` has the target of each CONNECT that it has carried out."""
    target = urlsplit(server_url)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), tls.wrap_socket(self.request, True) if tls else self.request as client:
                head = b""
                while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
                    head += byte
                if needs_password and base64.b64encode(f"user:{PASSWORD}".encode()) not in head:
                    client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
                elif head.startswith(f"CONNECT {target.netloc} ".encode()):
                    server.tunnels.append(target.netloc)
                    with socket.create_connection((target.hostname, target.port)) as upstream:
                        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                        _relay(client, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.tunnels = True, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _relay(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)
