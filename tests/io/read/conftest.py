import itertools
import warnings

import pytest

import fastprep as fp
from fastprep.engine.memory.budget import Budget


def build_budget(size):
    """Return a memory budget under which the input is read in splits of `size` bytes."""
    return Budget(size, 1 << 30, 1 << 30, 1 << 30, threads=2)


class Reader:
    """Writes test inputs to a directory and reads them. `notices` has the last read's notices."""

    def __init__(self, directory):
        self.directory, self.file_numbers = directory, itertools.count()
        self.notices = ""

    def write_file(self, content, name=None):
        """Write `content` to a new file and return its path."""
        path = self.directory / (name or f"t{next(self.file_numbers)}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read_once(self, data, size=1 << 22, **options):
        """Read `data` once, in splits of `size` bytes."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            frame = fp.read(data, memory=build_budget(size), **options)
        self.notices = "\n".join(str(warning.message) for warning in caught)
        return frame

    def __call__(self, content, name=None, **options):
        """Read `content` whole and in small splits, assert equal results, and return the frame."""
        path = self.write_file(content, name)
        from_splits = self.read_once(path, max(len(content) // 4, 1), **options)
        notices, whole = self.notices, self.read_once(path, **options)
        assert (whole.schema, whole.rows()) == (from_splits.schema, from_splits.rows())
        assert notices == self.notices
        return whole

    def assert_raises(self, content, match, name=None, **options):
        """Assert that both split sizes raise a DataError that matches `match`, and return it."""
        path = self.write_file(content, name)
        for size in (max(len(content) // 4, 1), 1 << 22):
            with pytest.raises(fp.DataError, match=match) as caught:
                self.read_once(path, size, **options)
        return caught.value

    def clean_with_rejects(self, content, name=None, size=16, **options):
        """Clean `content` with an empty recipe, and return the result with its rejects."""
        path = self.write_file(content, name)
        return fp.Recipe(read=options).clean(path, rejects=True, memory=build_budget(size))


@pytest.fixture
def read(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fp.FastprepNotice)
        yield Reader(tmp_path)
