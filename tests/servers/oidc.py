"""An OIDC provider's token endpoint on loopback. Apache Kafka checks its signatures."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.servers.process import HOST

SECRET = "correct horse+battery"
_LOGIN = "Basic " + base64.b64encode(b"ann:correct+horse%2Bbattery").decode()


class Provider(ThreadingHTTPServer):
    """Grants the client ann tokens that last `seconds`, and answers 503 while `away`."""

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}/token"
        self.key = RSAKey.generate_key(2048, {"kid": "k", "alg": "RS256", "use": "sig"})
        self.seconds, self.away, self.granted = 600, False, 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def token(self):
        now = int(time.time())
        claims = {"sub": "ann", "aud": "kafka", "iss": self.url, "scope": "kafka", "iat": now}
        self.granted += 1
        claims |= {"exp": now + self.seconds, "jti": str(self.granted)}
        return jwt.encode({"alg": "RS256", "kid": "k"}, claims, self.key)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, {"keys": [self.server.key.as_dict(private=False)]})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.server.away:
            self._answer(503, {"error": "temporarily_unavailable"})
        elif (self.headers["Authorization"], form["grant_type"]) != (
            _LOGIN,
            ["client_credentials"],
        ):
            self._answer(401, {"error": "invalid_client", "error_description": "It has expired"})
        else:
            self._answer(
                200, {"access_token": self.server.token(), "expires_in": self.server.seconds}
            )

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
