import gc
import sys

from runner.cli import main


def command() -> int:
    # Importing and drawing make many objects and little garbage, so searching for it is wasted,
    # and most of all at exit.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(command())
