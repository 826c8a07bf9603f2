"""Write the generated documentation: `python -m fastprep.reference OUTPUT_DIRECTORY`."""

import argparse
from pathlib import Path

from fastprep.reference import build_pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    for file_name, content in build_pages().items():
        (output_directory / file_name).write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main()
