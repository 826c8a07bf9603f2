"""Lower stages to `Assign` and `CallOp` instructions, and prune the unused ones."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import field

import polars as pl

from fastprep import ops
from fastprep.core.expressions import Schema, get_referenced_columns
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.plan.stages import SELECTION_MASK, AssignPositions, Attach, Stage
from fastprep.names import col, is_hidden, to_hidden_name


@frozen_dataclass(eq=False)
class Assign:
    """Compute columns from expressions."""

    columns: Mapping[str, pl.Expr]
    reads: Mapping[str, set[str]] = field(default_factory=dict)
    """The columns that each expression reads. Set by `prune_instruction`."""


@frozen_dataclass(eq=False)
class CallOp:
    """Compute columns with a function, or load them from the partition's attached data."""

    stage_index: int
    op: ops.Compute | Attach | AssignPositions
    is_filtered: bool
    """Whether an earlier stage drops rows, which the call must skip."""

    @property
    def outputs(self) -> Collection[str]:
        return self.op.columns if isinstance(self.op, Attach) else self.op.writes


Instruction = Assign | CallOp


def get_match_mask_name(stage_index: int) -> str:
    """Return the name of the mask of rows that match a `Reject`, `Refuse` or `Note` stage."""
    return to_hidden_name(f"hit {stage_index}")


class Lowering:
    """Lower stages in order, and record the hidden columns that their instructions write."""

    def __init__(self, count_cells: bool, explain: Collection[int]) -> None:
        """`explain` has the indices of the stages whose reason messages will be evaluated."""
        self._count_cells, self._explain = count_cells, explain
        self.is_filtered = False
        """Whether a stage drops rows, so that `SELECTION_MASK` exists."""
        self.matching_stages: list[int] = []
        """The indices of the stages that have a match mask."""
        self.changes: list[tuple[int, str]] = []
        """Pairs of a stage index and the name of a mask of the values that it changed."""
        self.copies: dict[int, dict[str, str]] = {}
        """For each stage in `explain`, maps hidden copies to the columns that its reason reads."""

    def lower_stage(self, stage_index: int, stage: Stage) -> list[Instruction]:
        match op := stage.op:
            case ops.Set() if self._count_cells:
                return self._lower_counted_set(stage_index, stage, op)
            case ops.Set():
                return [Assign(op.columns)]
            case ops.Relabel():
                return [Assign({new: col(old) for old, new in op.names.items()})]
            case ops.Reject() | ops.Refuse() | ops.Note():
                return self._lower_condition(stage_index, stage, op)
            case ops.Compute() | Attach() | AssignPositions():
                return [CallOp(stage_index, op, self.is_filtered)]
        return []

    def _lower_condition(
        self, stage_index: int, stage: Stage, op: ops.Reject | ops.Refuse | ops.Note
    ) -> list[Instruction]:
        self.matching_stages.append(stage_index)
        columns = {get_match_mask_name(stage_index): self._mask_condition(op.when.fill_null(False))}
        if stage_index in self._explain:
            # A rule's condition is evaluated again, on the rows that an adjacent rule rejects.
            is_rule = not isinstance(op, ops.Refuse) and op.is_rule
            reason_expressions = [
                other for other in op.expressions if is_rule or other is not op.when
            ]
            names = get_referenced_columns(reason_expressions, stage.before.columns)
            self.copies[stage_index] = {
                to_hidden_name(f"copy {stage_index} {name}"): name for name in names
            }
            columns |= {copy: col(name) for copy, name in self.copies[stage_index].items()}
        if not isinstance(op, ops.Reject):
            return [Assign(columns)]
        selection_mask = self._mask_condition(~pl.col(get_match_mask_name(stage_index)))
        self.is_filtered = True
        return [Assign(columns), Assign({SELECTION_MASK: selection_mask})]

    def _lower_counted_set(self, stage_index: int, stage: Stage, op: ops.Set) -> list[Instruction]:
        assignments, comparisons, masked_flags = dict(op.columns), {}, {}
        for name in op.columns:
            if is_hidden(name) or name not in stage.before.columns:
                continue
            flag = to_hidden_name(f"changed {stage_index} {name}")
            old = to_hidden_name(f"old {stage_index} {name}")
            self.changes.append((stage_index, flag))
            if op.changed is not None and name in op.changed:
                assignments[flag] = op.changed[name]
            else:
                assignments[old] = col(name)
                types = stage.before.columns[name], stage.after.columns[name]
                comparisons[flag] = _build_change_mask(pl.col(old), col(name), *types)
            if self.is_filtered:
                masked_flags[flag] = self._mask_condition(pl.col(flag))
        return [Assign(assignments), Assign(comparisons), Assign(masked_flags)]

    def _mask_condition(self, condition: pl.Expr) -> pl.Expr:
        return pl.col(SELECTION_MASK) & condition if self.is_filtered else condition


def prune_instruction(
    instruction: Instruction, schema: Schema, required_columns: set[str]
) -> Instruction | None:
    """Restrict `instruction` to its outputs in `required_columns`, or return None if it has none.

    `required_columns` is updated in place to the columns required before the instruction.
    """
    if isinstance(instruction, Assign):
        assignments = {
            name: expression.alias(name)
            for name, expression in instruction.columns.items()
            if name in required_columns
        }
        instruction = Assign(
            assignments,
            {
                name: get_referenced_columns([expression], schema)
                for name, expression in assignments.items()
            },
        )
        written, read = set(assignments), set().union(*instruction.reads.values())
    else:
        op, written = instruction.op, required_columns.intersection(instruction.outputs)
        read = op.get_read_columns(schema)
        if isinstance(op, Attach):
            pruned_op = Attach({name: op.columns[name] for name in written})
            instruction = CallOp(instruction.stage_index, pruned_op, is_filtered=False)
        elif instruction.is_filtered:
            read.add(SELECTION_MASK)
    if not written:
        return None
    required_columns -= written
    required_columns |= read
    return instruction


def merge_assignments(instructions: Iterable[Instruction]) -> list[Instruction]:
    """Merge each pruned `Assign` into the previous one, unless it reads one of its outputs."""
    merged: list[Instruction] = []
    for instruction in instructions:
        match merged[-1:], instruction:
            case [Assign() as previous], Assign(columns, reads) if all(
                names.isdisjoint(previous.columns) for names in reads.values()
            ):
                merged[-1] = Assign({**previous.columns, **columns}, {**previous.reads, **reads})
            case _:
                merged.append(instruction)
    return merged


def _build_change_mask(
    old: pl.Expr, new: pl.Expr, old_type: pl.DataType, new_type: pl.DataType
) -> pl.Expr:
    if old_type == new_type:
        return new.ne_missing(old)
    if old_type.is_numeric() and new_type.is_numeric():
        return new.cast(pl.Float64).ne_missing(old.cast(pl.Float64))
    return old.is_not_null() | new.is_not_null()
