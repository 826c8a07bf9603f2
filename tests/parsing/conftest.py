"""Parsing is tested through the file reader, so these tests share its `read` fixture."""

from tests.io.read.conftest import read

__all__ = ["read"]
