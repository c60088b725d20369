"""Time the product.

python -m benchmarks.speed [peers] [features] [scaling] [--only TEXT]
"""

import argparse
import compileall
from importlib import import_module
from pathlib import Path

import runner
from benchmarks.table import markdown

PARTS = ("peers", "features", "scaling")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--only", default="", help="run the rows whose names hold this text")
    options = parser.parse_args()
    for folder in (Path(runner.__file__).parent, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)
    for part in options.parts:
        print(markdown(import_module(f"benchmarks.speed.{part}").results(options.only)), "\n")


if __name__ == "__main__":
    main()
