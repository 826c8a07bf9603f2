"""Reads and writes Parquet footers and page headers, following parquet.thrift."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

from thrift.protocol.TBase import TBase
from thrift.protocol.TCompactProtocol import TCompactProtocolAccelerated, writeVarint
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

MAGIC = b"PAR1"

_BOOL, _I32, _I64 = (TType.BOOL, None), (TType.I32, None), (TType.I64, None)
_BYTES = (TType.STRING, "BINARY")
_ROW_COUNT_FIELD_ID = 3
_FIXED_LEN_BYTE_ARRAY = 7
_CONVERTED_TIME_UNITS = {9: "ms", 10: "us"}
_LONG_LIST_OF_STRUCTS = 0xFC


class _Struct(TBase):
    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)


def _define_struct(name: str, /, **fields: tuple[int, tuple[int, Any]]) -> Any:
    """Return a Thrift struct class from each field's id and type. Reading skips other fields."""
    fields_by_id = {
        number: (number, kind, key, element_spec, None)
        for key, (number, (kind, element_spec)) in fields.items()
    }
    spec = tuple(fields_by_id.get(number) for number in range(max(fields_by_id, default=0) + 1))
    members = {"thrift_spec": spec, "__module__": __name__, **dict.fromkeys(fields)}
    return type(name, (_Struct,), members)


def _struct_field(struct: Any) -> tuple[int, Any]:
    return TType.STRUCT, [struct, struct.thrift_spec]


def _list_field(element: tuple[int, Any]) -> tuple[int, Any]:
    return TType.LIST, (*element, False)


Statistics = _define_struct(
    "Statistics",
    null_count=(3, _I64),
    max_value=(5, _BYTES),
    min_value=(6, _BYTES),
    is_max_value_exact=(7, _BOOL),
    is_min_value_exact=(8, _BOOL),
    nan_count=(9, _I64),
)
PageCount = _define_struct("PageCount", page_type=(1, _I32), encoding=(2, _I32), count=(3, _I32))
ColumnMetaData = _define_struct(
    "ColumnMetaData",
    type=(1, _I32),
    encodings=(2, _list_field(_I32)),
    path=(3, _list_field(_BYTES)),
    codec=(4, _I32),
    values=(5, _I64),
    uncompressed_size=(6, _I64),
    size=(7, _I64),
    data_offset=(9, _I64),
    dictionary_offset=(11, _I64),
    statistics=(12, _struct_field(Statistics)),
    page_counts=(13, _list_field(_struct_field(PageCount))),
)
_Marker = _define_struct("_Marker")  # Only its presence matters.
ColumnChunk = _define_struct(
    "ColumnChunk",
    file_path=(1, _BYTES),
    unused_offset=(2, _I64),
    column=(3, _struct_field(ColumnMetaData)),
    encryption=(8, _struct_field(_Marker)),
)
RowGroup = _define_struct(
    "RowGroup",
    chunks=(1, _list_field(_struct_field(ColumnChunk))),
    uncompressed_size=(2, _I64),
    rows=(3, _I64),
    offset=(5, _I64),
    size=(6, _I64),
)
DataPage = _define_struct(
    "DataPage", count=(1, _I32), encoding=(2, _I32), definitions=(3, _I32), repetitions=(4, _I32)
)
DictionaryPage = _define_struct("DictionaryPage", count=(1, _I32), encoding=(2, _I32))
PageHeader = _define_struct(
    "PageHeader",
    type=(1, _I32),
    uncompressed_size=(2, _I32),
    size=(3, _I32),
    data=(5, _struct_field(DataPage)),
    dictionary=(7, _struct_field(DictionaryPage)),
)
_Footer = _define_struct("_Footer", row_groups=(4, _list_field(_struct_field(RowGroup))))
_Pair = _define_struct("_Pair", key=(1, _BYTES), value=(2, _BYTES))
_Summary = _define_struct("_Summary", rows=(3, _I64), pairs=(5, _list_field(_struct_field(_Pair))))
_SizeStatistics = _define_struct("_SizeStatistics", unencoded_bytes=(1, _I64))
_ColumnSize = _define_struct(
    "_ColumnSize",
    type=(1, _I32),
    encodings=(2, _list_field(_I32)),
    path=(3, _list_field(_BYTES)),
    values=(5, _I64),
    uncompressed_size=(6, _I64),
    size=(7, _I64),
    sizes=(16, _struct_field(_SizeStatistics)),
)
_ChunkSize = _define_struct("_ChunkSize", column=(3, _struct_field(_ColumnSize)))
_GroupSize = _define_struct(
    "_GroupSize", chunks=(1, _list_field(_struct_field(_ChunkSize))), rows=(3, _I64)
)
_SizeFooter = _define_struct("_SizeFooter", row_groups=(4, _list_field(_struct_field(_GroupSize))))
_TimeUnit = _define_struct(
    "_TimeUnit",
    ms=(1, _struct_field(_Marker)),
    us=(2, _struct_field(_Marker)),
    ns=(3, _struct_field(_Marker)),
)
_Timestamp = _define_struct("_Timestamp", unit=(2, _struct_field(_TimeUnit)))
_LogicalType = _define_struct("_LogicalType", timestamp=(8, _struct_field(_Timestamp)))
_SchemaElement = _define_struct(
    "_SchemaElement",
    type=(1, _I32),
    length=(2, _I32),
    repetition=(3, _I32),
    name=(4, _BYTES),
    child_count=(5, _I32),
    converted_type=(6, _I32),
    logical_type=(10, _struct_field(_LogicalType)),
)
_Schema = _define_struct("_Schema", elements=(2, _list_field(_struct_field(_SchemaElement))))


class ColumnLayout(NamedTuple):
    """The properties of a column that determine how its pages are read."""

    physical_type: int
    fixed_length: int | None
    repetition: int
    time_unit: str | None


def read_schema_elements(file: bytes) -> list[Any]:
    """Return the schema's tree in depth-first order, without its root."""
    schema = _Schema()
    schema.read(_create_protocol(_extract_footer(file)))
    return schema.elements[1:]


def read_column_layouts(file: bytes) -> dict[str, ColumnLayout]:
    """Return the layout of each column that is not nested."""
    layouts, nested_count = {}, 0
    for element in read_schema_elements(file):
        if not nested_count and not element.child_count:
            length = element.length if element.type == _FIXED_LEN_BYTE_ARRAY else None
            layouts[element.name.decode(errors="replace")] = ColumnLayout(
                element.type, length, element.repetition, _get_time_unit(element)
            )
        nested_count = max(nested_count - 1, 0) + (element.child_count or 0)
    return layouts


def _get_time_unit(element: Any) -> str | None:
    if not (timestamp := element.logical_type and element.logical_type.timestamp):
        return _CONVERTED_TIME_UNITS.get(element.converted_type)
    return next((unit for unit in ("ms", "us", "ns") if getattr(timestamp.unit, unit)), None)


def read_size_metadata(file: bytes) -> list[Any]:
    """Return the row groups, with only the fields that determine their decoded size."""
    footer = _SizeFooter()
    footer.read(_create_protocol(_extract_footer(file)))
    return footer.row_groups


def read_summary(file: bytes) -> tuple[int, bytes | None]:
    """Return the row count and the serialized Arrow schema, if the file has one."""
    summary = _Summary()
    summary.read(_create_protocol(_extract_footer(file)))
    pairs = {pair.key: pair.value for pair in summary.pairs or ()}
    return summary.rows, pairs.get(b"ARROW:schema")


def read_schema_bytes(file: bytes | memoryview) -> bytes:
    """Return the footer's bytes before the row count: the format version and the schema."""
    reader = _create_protocol(footer := _extract_footer(file))
    reader.readStructBegin()
    while (field := reader.readFieldBegin())[2] != _ROW_COUNT_FIELD_ID:
        reader.skip(field[1])
        reader.readFieldEnd()
    return footer[: reader.trans.cstringio_buf.tell()]


def read_row_groups(file: memoryview) -> list[Any]:
    footer = _Footer()
    footer.read(_create_protocol(_extract_footer(file)))
    return footer.row_groups


def read_page_header(data: bytes) -> tuple[Any, int]:
    """Return the `PageHeader` at the start of `data`, and its size in bytes."""
    header, reader = PageHeader(), _create_protocol(data)
    header.read(reader)
    return header, reader.trans.cstringio_buf.tell()


def get_chunk_offset(column: Any) -> int:
    return column.dictionary_offset or column.data_offset


def set_nan_count(statistics: Any, count: int) -> None:
    """Record the NaN count. With NaNs, omit the bounds: some readers would filter NaN rows out."""
    statistics.nan_count = count
    if count:
        statistics.min_value = statistics.max_value = None
        statistics.is_min_value_exact = statistics.is_max_value_exact = None


def serialize_row_group(columns: Sequence[Any], row_count: int, offset: int) -> bytes:
    """Return the serialized row group for chunks that are written consecutively from `offset`."""
    group = RowGroup(rows=row_count, offset=offset, chunks=[])
    for column in columns:
        column = copy(column)
        column.data_offset += offset - get_chunk_offset(column)
        column.dictionary_offset = offset if column.dictionary_offset else None
        group.chunks.append(ColumnChunk(unused_offset=0, column=column))
        offset += column.size
    group.size = offset - group.offset
    group.uncompressed_size = sum(column.uncompressed_size for column in columns)
    return serialize_struct(group)


def serialize_struct(struct: Any) -> bytes:
    protocol = _create_protocol()
    struct.write(protocol)
    return protocol.trans.getvalue()


def build_footer(empty_file: memoryview, groups: Sequence[bytes], row_count: int) -> list[bytes]:
    """Return the footer and trailer: that of `empty_file`, with `groups` and `row_count` added."""
    template, position = _extract_footer(empty_file), len(read_schema_bytes(empty_file))
    # Next come a zero row count, the field header of the row groups, and an empty list header.
    _, groups_header, _ = template[position : position + 3]

    buffers = [
        template[:position],
        encode_varint(row_count << 1),
        bytes([groups_header, _LONG_LIST_OF_STRUCTS]),
        encode_varint(len(groups)),
        *groups,
        template[position + 3 :],
    ]
    return [*buffers, sum(map(len, buffers)).to_bytes(4, "little"), MAGIC]


def encode_varint(number: int) -> bytes:
    buffer = TMemoryBuffer()
    writeVarint(buffer, number)
    return buffer.getvalue()


def _extract_footer(file: bytes | memoryview) -> bytes:
    return bytes(file[-8 - int.from_bytes(file[-8:-4], "little") : -8])


def _create_protocol(data: bytes | None = None) -> Any:
    return TCompactProtocolAccelerated(TMemoryBuffer(data), string_length_limit=None)
