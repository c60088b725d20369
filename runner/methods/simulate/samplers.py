"""Ways to spread the draws. Work comes in sections, which are independent of each other."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.execution import BLOCK_VALUES, Block, cut, generator
from runner.execution.arrays import Array
from runner.methods.simulate.inputs import Draws, Inputs

# A stratified sample's error is judged from this many repeats of it, or up to twice as many.
_SECTIONS = 32
_LARGEST_SECTION = 2**20
DESCRIPTIONS = {
    "random": "independent random draws",
    "lhs": "draws in independent Latin hypercubes",
    "sobol": "draws in independently scrambled Sobol' sequences",
}


@dataclass(frozen=True)
class Sampler:
    kind: str
    seed: int
    # Whether the draws are compared with another scenario's, section by section.
    paired: bool

    def section_size(self, draws: int) -> int:
        size = min(max(draws // _SECTIONS, 1), _LARGEST_SECTION)
        if self.kind == "sobol":
            return 1 << size.bit_length() - 1
        if self.kind == "lhs":
            return min(size, BLOCK_VALUES)
        if self.paired:
            return size
        # Short runs are cut finer, so that a costly model keeps every worker busy.
        return size // BLOCK_VALUES * BLOCK_VALUES or max(size, BLOCK_VALUES // 4)

    @property
    def independent(self) -> bool:
        return self.kind == "random"

    def uniforms(self, dimension: int, section: Block, stream: str = "design") -> Iterator[Array]:
        """Points in the open unit cube, by dimension and draw, a block at a time."""
        random = generator(self.seed, stream, section.number)
        if self.kind == "sobol" and dimension:
            from scipy.stats import qmc

            engine = qmc.Sobol(dimension, bits=32, seed=random)
        for block in cut(section.size, BLOCK_VALUES):
            shape = (dimension, block.size)
            if self.kind == "sobol" and dimension:
                # Asking for a power of two avoids SciPy's warning about a last, short section.
                whole = engine.random(1 << (block.size - 1).bit_length())
                yield np.ascontiguousarray(whole[: block.size].T) + 2.0**-33
            elif self.kind == "lhs":
                strata = random.permuted(np.broadcast_to(np.arange(block.size), shape), axis=1)
                yield (strata + random.random(shape)) / block.size
            else:
                yield random.random(shape)

    def draws(self, inputs: Inputs, section: Block) -> Iterator[tuple[Draws, int]]:
        if self.independent:
            for block in cut(section.size, BLOCK_VALUES):
                yield (
                    inputs.random(self.seed, (section.number, block.number), block.size),
                    block.size,
                )
        else:
            for uniforms in self.uniforms(len(inputs.names), section):
                yield inputs.from_uniform(uniforms), uniforms.shape[1]
