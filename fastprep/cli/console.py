"""Prints progress, notices, the summary and errors on standard error, as text or JSON Lines."""

import json
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

lazy import rich.console
lazy import rich.progress

from fastprep.errors import FastprepNotice, escape_control_characters
from fastprep.messages import Message, Option, to_json_record
lazy from fastprep.engine.scheduling.runner import Progress
lazy from fastprep.report import Report

_BAR_DELAY_SECONDS = 0.3
_LOG_INTERVAL_SECONDS = 5.0


class Console:
    def __init__(self, quiet: bool, json_logs: bool, flag_names: Mapping[str, str]) -> None:
        """`flag_names` maps the name of each option of the command to its flag."""
        self._flag_names = flag_names
        self._is_quiet, self._is_json = quiet, json_logs
        self._is_terminal = sys.stderr.isatty()
        self._start_time = self._last_log_time = self._pass_start_time = time.monotonic()
        self._pass_number = 0
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear_bar()

    def show_progress(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.number != self._pass_number:
            self._pass_number, self._pass_start_time = progress.number, now
        if self._is_quiet:
            return
        elapsed = now - self._pass_start_time
        seconds_left = elapsed * (1 / progress.share - 1) if progress.share else None
        if self._is_json:
            if progress.finished or now - self._last_log_time > _LOG_INTERVAL_SECONDS:
                self._last_log_time = now
                event = "pass" if progress.finished else "progress"
                self._log_json(event, {**vars(progress), "seconds_left": seconds_left})
        elif self._is_terminal and now - self._start_time > _BAR_DELAY_SECONDS:
            self._draw_bar(progress, seconds_left)

    def print_warning(self, warning: Warning | str) -> None:
        notice = warning.message if isinstance(warning, FastprepNotice) else str(warning)
        if not self._is_quiet:
            text = f"Notice: {self.render_message(notice)}"
            self._print_event("notice", text, to_json_record(notice))

    def print_result(self, text: str, **fields: object) -> None:
        """Print the result of the command: `text`, or `fields` in JSON logs."""
        if not self._is_quiet:
            self._print_event("done", text, fields or {"message": text})

    def print_report(self, report: Report) -> None:
        notices = [self.render_message(notice) for notice in report.notices]
        summary = replace(report, notices=notices).summary()
        self.print_result(summary, **(report.to_dict() if self._is_json else {}))

    def print_error(self, message: Message, exit_status: int) -> None:
        fields = to_json_record(message) | {"exit_status": exit_status}
        self._print_event("error", f"Error: {self.render_message(message)}", fields)

    def render_message(self, text: str) -> str:
        """Return `text` with each of its `Option` parts written as a flag of this command."""
        return Message(text).render(self._format_option)

    def _format_option(self, option: Option) -> str:
        if (flag := self._flag_names.get(option.name)) is None:
            return str(option)
        if option.value is False:
            return flag.replace("--", "--no-", 1)
        if option.value is None or option.value is True:
            return flag
        return f"{flag} {option.value}"

    def _print_event(self, event: str, text: str, fields: Mapping[str, object]) -> None:
        self._clear_bar()
        if self._is_json:
            self._log_json(event, fields)
        else:
            print(escape_control_characters(text), file=sys.stderr)

    def _log_json(self, event: str, fields: Mapping[str, object]) -> None:
        timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        record = {"time": timestamp, "event": event, **fields}
        print(json.dumps(record), file=sys.stderr, flush=True)

    def _draw_bar(self, progress: Progress, seconds_left: float | None) -> None:
        if self._bar is None:
            self._bar = rich.progress.Progress(
                rich.progress.TextColumn("{task.description}", markup=False),
                rich.progress.BarColumn(),
                rich.progress.TextColumn("{task.fields[status]}"),
                console=rich.console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task("", status="", total=1)
            self._bar.start()
        status = f"{progress.rows:,} rows"
        if seconds_left is not None:
            minutes, seconds = divmod(int(seconds_left), 60)
            status += f", {minutes}:{seconds:02} left"
        self._bar.update(
            self._bar.task_ids[0],
            description=f"Pass {progress.number}: {progress.name}",
            completed=min(progress.share or 0, 0.999),
            status=status,
        )

    def _clear_bar(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
