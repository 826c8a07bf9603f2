"""Summarizes a step's learned state as lines of text, in the step's `StateFormat`."""

from collections.abc import Mapping

from fastprep.core.state_format import StateFormat
from fastprep.report.json_data import JsonValue, to_json_object

_MAX_LINE_LENGTH = 100


def format_state(state: Mapping[str, object], state_format: StateFormat) -> list[str]:
    """Return one line per entry of `state`, or one per column if the entry is a mapping."""
    formatter = _StateFormatter(state_format)
    lines = []
    for key, value in to_json_object(state).items():
        if key in state_format.table_keys:
            continue
        if isinstance(value, dict):
            for column, item in value.items():
                lines.append(f"{column}: {formatter.format_column_entry(key, item)}")
        elif formatter.is_visible(key, value):
            lines.append(f"{key.replace('_', ' ')}: {formatter.format_value(value)}")
    lines = [
        line if len(line) <= _MAX_LINE_LENGTH else line[: _MAX_LINE_LENGTH - 3] + "..."
        for line in lines
    ]
    omitted_count = len(lines) - state_format.max_line_count
    if omitted_count > 1:
        return [*lines[: state_format.max_line_count], f"and {omitted_count:,} more"]
    return lines


class _StateFormatter:
    def __init__(self, state_format: StateFormat) -> None:
        self._format = state_format

    def is_visible(self, key: str, value: JsonValue) -> bool:
        is_hidden = key in self._format.hidden_keys and isinstance(value, list)
        return value not in (None, []) and not is_hidden

    def format_column_entry(self, key: str, value: JsonValue) -> str:
        """Format `value`, the entry of one column in the mapping `state[key]`."""
        label, text = key.replace("_", " "), self.format_value(value)
        if not text:
            return f"no {label}"
        if key in self._format.templates:
            # Strings are passed unquoted: the template can quote them with `{!r}`.
            return self._format.templates[key].format(value if isinstance(value, str) else text)
        if isinstance(value, dict) and not self._has_range(value):
            return text  # The mapping's keys already label its values.
        return f"{label} {text}"

    def format_value(self, value: JsonValue) -> str:
        if isinstance(value, dict):
            return self._format_mapping(value)
        if isinstance(value, list):
            return self._format_list(value)
        if value is None:
            return ""
        return f"{value:.8g}" if isinstance(value, float) else repr(value)

    def _has_range(self, mapping: Mapping[str, JsonValue]) -> bool:
        keys = self._format.range_keys
        return keys is not None and all(key in mapping for key in keys)

    def _format_mapping(self, mapping: Mapping[str, JsonValue]) -> str:
        texts = {
            key: self.format_value(value)
            for key, value in mapping.items()
            if self.is_visible(key, value)
        }
        terms = []
        if self._has_range(texts):
            terms.append(" to ".join(texts.pop(key) for key in self._format.range_keys or ()))
        for key, text in texts.items():
            template = self._format.templates.get(key)
            terms.append(f"{key} {text}" if template is None else template.format(text))
        return ", ".join(terms)

    def _format_list(self, items: list[JsonValue]) -> str:
        if items and isinstance(items[0], dict):
            return "; ".join(
                self._format_row(row) if isinstance(row, dict) else str(row) for row in items
            )
        if len(items) == 1 and isinstance(items[0], float):
            return self.format_value(items[0])
        return f"[{', '.join(map(self.format_value, items))}]"

    def _format_row(self, row: Mapping[str, JsonValue]) -> str:
        """Format a row of a lookup table, whose first column is the key."""
        (_, key), *entries = row.items()
        if isinstance(key, dict):
            key = list(key.values())
        text = self.format_value(entries[0][1] if len(entries) == 1 else dict(entries))
        return f"{self.format_value(key) or 'missing'} = {text or 'none'}"
