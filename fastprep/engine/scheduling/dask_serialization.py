"""Pickle the tasks, items and results of a cluster run, and keep its secrets out of scratch."""

import hashlib
import io
import pickle
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, override

lazy import cloudpickle

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import MachineError, UsageError
from fastprep.messages import Option
lazy from fastprep.io.filesystem.object_store import ObjectStore
lazy from fastprep.io.filesystem.shared_scratch import SharedScratch

type ReferenceHook = Callable[[object], object]
"""A `persistent_id` or `persistent_load` function of `pickle`."""

_SERIALIZER = "serializer"


@frozen_dataclass
class StoredPickle:
    """A pickle in scratch. Loading one runs code, so its content is verified by `digest`."""

    name: str
    digest: bytes


@dataclass(eq=False)
class Serializer:
    """The pickler of one run. Only Dask's own messages carry it, with its `secrets`."""

    scratch: SharedScratch
    secrets: list[object] = field(default_factory=list, repr=False)
    """The mask key and the object stores. A pickle refers to them by index."""

    def dump_value(self, value: object, get_reference: ReferenceHook | None = None) -> bytes:
        secret_types = (ObjectStore, *map(type, self.secrets))

        def get_persistent_id(member: object) -> object:
            reference = get_reference(member) if get_reference else None
            if reference is not None:
                return reference
            if isinstance(member, secret_types) and member in self.secrets:
                return self.secrets.index(member)
            return _SERIALIZER if isinstance(member, Serializer) else None

        class Pickler(cloudpickle.Pickler):
            persistent_id = staticmethod(get_persistent_id)

        try:
            Pickler(file := io.BytesIO()).dump(value)
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(
                t"The task can't be sent to the workers: {error}. Remove unpicklable objects, such "
                t"as open files and locks, from the step, or run without {Option('cluster')}.",
                code="task_not_picklable",
            ) from error
        return file.getvalue()

    def load_value(self, data: bytes, resolve_reference: ReferenceHook | None = None) -> Any:
        return _Unpickler(data, self, resolve_reference).load()

    def write_pickle(self, data: bytes, suffix: str) -> StoredPickle:
        """Write `data` to scratch under a new name, so that no two attempts share one."""
        stored = StoredPickle(f"{uuid.uuid4().hex}{suffix}", hashlib.sha256(data).digest())
        self.scratch.write(stored.name, data)
        return stored

    def read_pickle(self, stored: StoredPickle) -> bytes:
        data = self.scratch.read(stored.name)
        if hashlib.sha256(data).digest() != stored.digest:
            raise MachineError(
                t"{stored.name} in {self.scratch.location} changed after this run wrote it. Set "
                t"{Option('temp_dir')} to a location that no other program modifies.",
                code="scratch_modified",
            )
        return data


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, data: bytes, serializer: Serializer, resolve_reference: ReferenceHook | None
    ) -> None:
        super().__init__(io.BytesIO(data))
        self._serializer, self._resolve_reference = serializer, resolve_reference

    @override
    def persistent_load(self, reference: object) -> object:
        if isinstance(reference, int):
            return self._serializer.secrets[reference]
        if reference == _SERIALIZER:
            return self._serializer
        return self._resolve_reference(reference) if self._resolve_reference else reference

    @override
    def find_class(self, module: str, name: str) -> object:
        try:
            return super().find_class(module, name)
        except ImportError as error:
            raise UsageError(
                t"A step needs the module {module}, which a worker lacks. Install it there.",
                code="worker_missing_module",
            ) from error
