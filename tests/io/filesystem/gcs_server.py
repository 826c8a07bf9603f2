"""The part of Google Cloud Storage's XML API that obstore uses, in memory and on loopback."""

import gzip
import hashlib
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

HOST, BUCKET = "127.0.0.1", "bucket"
GZIPPED_CSV = gzip.compress(b"n\n" + b"1\n" * 1000)
OBJECTS = {"transcoded.csv": GZIPPED_CSV, "untransformed.csv": GZIPPED_CSV}


def get_object_name(path):
    return unquote(path).lstrip("/").partition("/")[2]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle_request(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, data, headers = self.route(get_object_name(url.path), url.query, body)
        except KeyError:
            status, data, headers = 404, b"", {}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    do_HEAD = do_GET = do_PUT = do_DELETE = handle_request

    def route(self, name, query, body):
        if not name:
            return 200, list_objects(dict(parse_qsl(query))), {}
        if self.command == "DELETE":
            del OBJECTS[name]
            return 204, b"", {}
        if self.command == "PUT":
            source = self.headers.get("x-goog-copy-source")
            OBJECTS[name] = OBJECTS[get_object_name(source)] if source else body
        data = OBJECTS[name]
        headers = {
            "ETag": f'"{hashlib.md5(data).hexdigest()}"',
            "Last-Modified": "Wed, 01 Jan 2031 00:00:00 GMT",
        }
        if self.command == "PUT":
            return 200, b"", headers
        if name == "transcoded.csv":  # Decompressive transcoding ignores Range.
            return 200, gzip.decompress(data), headers
        if name == "untransformed.csv":
            headers |= {"Content-Encoding": "gzip", "Cache-Control": "no-transform"}
        if match := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, last = int(match[1]), min(int(match[2]), len(data) - 1)
            headers["Content-Range"] = f"bytes {start}-{last}/{len(data)}"
            return 206, data[start : last + 1], headers
        return 200, data, headers


def list_objects(query):
    prefix = query.get("prefix", "")
    contents = "".join(
        f"<Contents><Key>{escape(name)}</Key><Size>{len(data)}</Size>"
        "<LastModified>2031-01-01T00:00:00Z</LastModified></Contents>"
        for name, data in sorted(OBJECTS.items())
        if name.startswith(prefix) and not ("delimiter" in query and "/" in name[len(prefix) :])
    )
    return f"<ListBucketResult>{contents}</ListBucketResult>".encode()


if __name__ == "__main__":
    ThreadingHTTPServer((HOST, int(sys.argv[1])), _Handler).serve_forever()
