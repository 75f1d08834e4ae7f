"""Training and validation batches."""

import math
import os
from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from accelerate import Accelerator

import sinobench
from sinobench_learned.network import Examples, Network
from sinobench_learned.training.imperfections import imperfect
from sinobench_learned.training.recipe import Recipe

STACK_SLICES = 64  # simulation and MLEM are much faster on many slices
SLAB_SLICES = 8
MOST_WORKERS = 8

Batch = tuple[Examples, list[int]]
"""Some slices' examples, and a seed for each slice."""


class Loader:
    """Simulates stacks of slices and splits them into shuffled batches.

    A batch depends only on its step number, and is divided equally among the processes. Resuming,
    even with another number of processes, therefore trains on the same examples.
    """

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        request: sinobench.Training,
        accelerator: Accelerator,
        split: str,
    ) -> None:
        self.network, self.recipe, self.seed = network, recipe, request.seed
        self.size, remainder = divmod(recipe.batch_size, accelerator.num_processes)
        if remainder:
            raise sinobench.InputError(
                f"a batch of {recipe.batch_size} does not divide among "
                f"{accelerator.num_processes} processes"
            )
        slab = math.gcd(SLAB_SLICES, recipe.batch_size) if network.volumetric else 1
        if network.trains_on_slabs and self.size % slab:
            raise sinobench.InputError(
                f"each process needs whole slabs of {SLAB_SLICES} slices; "
                f"give --batch-size {SLAB_SLICES * accelerator.num_processes}"
            )
        self.first = accelerator.process_index * self.size
        self.per_stack = max(1, STACK_SLICES // recipe.batch_size)
        self.stacks = sinobench.training_batches(
            request.data,
            recipe.scenarios,
            batch_size=self.per_stack * recipe.batch_size,
            split=split,
            seed=request.seed,
            device=accelerator.device,
            rebinned=not network.volumetric,
            adjacent=slab,
            workers=_workers(accelerator) if split == "train" else 0,
        )

    def steps(self, start: int) -> Iterator[Batch]:
        """Yield this process's examples and seeds from step `start` on, endlessly."""
        first = 0
        for number in count():
            # The first passes are short, so that training starts at once.
            numbers = range(first, first + min(self.recipe.stacks, max(2, first)))
            places = [(stack, index) for stack in numbers for index in self._indices(stack)]
            rng = np.random.default_rng([self.seed, number])
            order = np.concatenate([rng.permutation(len(places)) for _ in range(self.recipe.reuse)])
            seeds = rng.integers(2**60, size=len(order))
            stacks = {stack: self._stack(stack) for stack in numbers if start < len(order)}
            for place, seed in zip(order[start:], seeds[start:].tolist(), strict=True):
                stack, index = places[place]
                yield self._batch(stacks[stack], stack, index, seed)
            stacks.clear()  # freed before the next are simulated
            first, start = numbers.stop, max(0, start - len(order))

    def fixed(self, stacks: int) -> list[Batch]:
        """Return the first stacks' batches with fixed seeds, for validation."""
        prepared = {number: self._stack(number) for number in range(stacks)}
        return [
            self._batch(stack, number, index, (number * self.per_stack + index) * STACK_SLICES)
            for number, stack in prepared.items()
            for index in self._indices(number)
        ]

    def _is_bed(self, number: int) -> bool:
        """Whether a stack is a bed position, which is one batch that every process takes whole."""
        return self.network.volumetric and bool(self.stacks.scenario(number).length_mm)

    def _indices(self, number: int) -> range:
        return range(1 if self._is_bed(number) else self.per_stack)

    @torch.no_grad()
    def _stack(self, number: int) -> Examples:
        scan, truth = self.stacks[number]
        if self.network.volumetric:
            scan = imperfect(scan, np.random.default_rng([self.seed, number, 1]))
        return self.network.examples(scan, truth)

    def _batch(self, stack: Examples, number: int, index: int, seed: int) -> Batch:
        if self._is_bed(number):
            return stack, list(range(seed, seed + len(stack[0])))
        if self.network.volumetric and self.network.trains_on_slabs:
            rows = range(index * self.recipe.batch_size, (index + 1) * self.recipe.batch_size)
        else:  # a stack is sorted by patient
            rows = range(index, len(stack[0]), self.per_stack)
        mine = rows[self.first :][: self.size]
        part = slice(mine.start, mine.stop, mine.step)
        first = seed + self.first
        return tuple(item[part] for item in stack), list(range(first, first + self.size))


def _workers(accelerator: Accelerator) -> int:
    """Count the processes that load studies for this one. Training on a CPU needs every core."""
    spare = (os.cpu_count() or 1) // accelerator.num_processes - 1
    return 0 if accelerator.device.type == "cpu" else max(0, min(spare, MOST_WORKERS))
