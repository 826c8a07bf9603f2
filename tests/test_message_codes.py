"""Every error and notice in the source has a code."""

import ast
from pathlib import Path

import fastprep as fp

PACKAGE_DIRECTORY = Path(fp.__file__).parent
ERROR_NAMES = {
    "ColumnTypeError",
    "DataError",
    "FastprepError",
    "MachineError",
    "NoSuchMethodError",
    "TooManyRejects",
    "UsageError",
}
# The position of the notice among the arguments of each callable that takes one.
NOTICE_POSITIONS = {"add_notice": 0, "Note": 1}
TEXT_NODES = (ast.Constant, ast.JoinedStr, ast.TemplateStr, ast.BinOp)


def lacks_code(call):
    """Literal text has no code of its own. Any other argument is taken to be a `Message`."""
    name = ast.unparse(call.func).rpartition(".")[2]
    if name in ERROR_NAMES:
        has_code = len(call.args) > 1 or any(keyword.arg == "code" for keyword in call.keywords)
        return not has_code and isinstance(call.args[0], TEXT_NODES)
    position = NOTICE_POSITIONS.get(name)
    if name == "append" and ast.unparse(call.func).endswith("notices.append"):
        position = 0
    if position is None or position >= len(call.args):
        return False
    return isinstance(call.args[position], TEXT_NODES)


def test_every_error_and_notice_has_a_code():
    locations = []
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and node.args and lacks_code(node):
                locations.append(f"{path.relative_to(PACKAGE_DIRECTORY)}:{node.lineno}")
    assert not locations, " ".join(locations)
