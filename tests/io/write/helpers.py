"""Helpers that call the writers as the engine does."""

import pickle

from fastprep.io.write import Outputs


def stage_table(writer, table, size=None):
    """Write `table` in partitions of `size` rows, without committing it."""
    encode = pickle.loads(pickle.dumps(writer.create_encoder(table.schema)))
    partitions = [table.clear(), *table.iter_slices(size or max(table.height, 1))]
    partitions = (pickle.loads(pickle.dumps(encode(*pair))) for pair in enumerate(partitions))
    writer.write(table.schema, partitions)


def publish_table(table, path, size=None, storage_options=None, **options):
    """Write `table` in partitions of `size` rows, and return the writer's scan of it."""
    with Outputs((), storage_options) as outputs:
        writer = outputs.open_table(path, **options)
        stage_table(writer, table, size)
        outputs.commit()
    return writer.scan()


def snapshot_directory(directory):
    """Return every path below `directory`, hidden ones included, with each file's bytes."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }
