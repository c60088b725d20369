"""Seeded blocks of work, and the workers that map them."""

from runner.execution.blocks import BLOCK_VALUES, Block, cut, generator
from runner.execution.executor import SERIAL, Executor, Progress

__all__ = ["BLOCK_VALUES", "SERIAL", "Block", "Executor", "Progress", "cut", "generator"]
