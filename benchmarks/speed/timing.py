from collections.abc import Callable, Iterable
from time import perf_counter


def seconds(work: Callable[[], object], budget: float = 2.0) -> float:
    """The best of several warm runs. A slow one is run only twice."""
    work()
    times: list[float] = []
    while len(times) < 7 and (not times or sum(times) < budget):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def chosen(names: Iterable[str], only: str) -> list[str]:
    return [name for name in names if any(part in name.lower() for part in only.lower().split("|"))]
