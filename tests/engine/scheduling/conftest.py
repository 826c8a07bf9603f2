from tests.io.filesystem.conftest import bucket, only_loopback, server  # noqa: F401
