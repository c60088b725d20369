"""Fixed blocks with their own random streams, so that workers cannot change a result."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

# Values per NumPy call: enough to outweigh the interpreter lock, few enough to stay in cache.
BLOCK_VALUES = 2**16


class Block(NamedTuple):
    number: int
    start: int
    size: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)


def cut(total: int, size: int) -> list[Block]:
    size = max(size, 1)
    starts = range(0, total, size)
    return [Block(number, start, min(size, total - start)) for number, start in enumerate(starts)]


def generator(seed: int, stream: str, *block: int) -> np.random.Generator:
    """Streams are keyed by name, so adding an input leaves the others' draws alone."""
    name = blake2b(stream.encode(), digest_size=8).digest()
    key = (int.from_bytes(name[:4]), int.from_bytes(name[4:]), *block)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))
