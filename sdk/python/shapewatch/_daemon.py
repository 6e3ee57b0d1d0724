"""One request to the daemon.

`http.client` follows no redirect and no HTTP_PROXY, so responses and the token go nowhere else,
and none of the hooks sees these requests.
"""

from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from . import _settings


def post(
    address: str, path: str, body: bytes | bytearray, headers: dict[str, str], timeout: float
) -> tuple[int, bytes]:
    settings = _settings.current()
    url = urlsplit(address if "://" in address else f"http://{address}")
    if settings.token:
        headers = {**headers, "Authorization": f"Bearer {settings.token}"}
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    connection = connect(url.netloc, timeout=timeout)
    try:
        connection.request("POST", url.path.rstrip("/") + path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
