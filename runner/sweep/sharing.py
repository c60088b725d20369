"""Share a long sweep of quick jobs among processes. Such a job is too brief to use its threads."""

import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import ExitStack
from time import perf_counter

from runner.execution import Progress
from runner.sweep.jobs import JobRunner

_TIMED_JOBS, _MOST_PROCESSES = 3, 8
# Seconds: of a quick job, and of the work that repays starting a process.
_QUICK_JOB, _WORK_FOR_A_PROCESS = 0.5, 2.0


def _help(runner: JobRunner, numbers: Sequence[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command ends its helpers itself
    runner.run(numbers)


def run_shared(runner: JobRunner, numbers: Sequence[int], workers: int, progress: Progress) -> None:
    fastest = float("inf")
    for done, number in enumerate(numbers[:_TIMED_JOBS]):
        progress("Sweeping", done, len(numbers))
        start = perf_counter()
        runner.run([number])
        fastest = min(fastest, perf_counter() - start)
    rest = numbers[_TIMED_JOBS:]
    useful = int(fastest * len(rest) / _WORK_FOR_A_PROCESS) if fastest < _QUICK_JOB else 1
    count = max(min(workers, useful, _MOST_PROCESSES), 1)
    with ExitStack() as stack:
        helpers = {}
        for place in range(1, count):
            share = rest[place::count]
            helper = multiprocessing.get_context("spawn").Process(
                target=_help, args=(runner, share)
            )
            helper.start()
            stack.callback(helper.kill)
            helpers[helper] = share
        own = rest[::count]
        runner.run(
            own,
            lambda label, done, _: progress(
                label, len(numbers) - len(rest) + count * done, len(numbers)
            ),
        )
        for helper, share in helpers.items():
            helper.join()
            if helper.exitcode:
                runner.run(share)
