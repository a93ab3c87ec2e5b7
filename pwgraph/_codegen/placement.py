"""Places a node in a kernel's loop, by giving its index along each axis as an affine function of the loop's indices.

An index map takes the placement of a node to that of an operand. Where that would not be affine throughout the loop,
a function here raises a `Refinement`, which says how to cut or factor the loop so that it comes closer.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from pwgraph._core.shapes import Shape
from pwgraph._ops.index_maps import Concatenate, IndexMap, Permute, Reshape, Slice, Update


class Index(NamedTuple):
    """An affine function of a loop's indices."""

    offset: int
    steps: tuple[int, ...]
    """One for each axis of the loop."""

    def scaled(self, factor: int, offset: int = 0) -> Index:
        return Index(self.offset * factor + offset, tuple([step * factor for step in self.steps]))

    def bounds(self, sizes: Shape) -> tuple[int, int]:
        """Return its least and its greatest value."""
        spans = [step * (size - 1) for step, size in zip(self.steps, sizes, strict=True)]
        return self.offset + sum(x for x in spans if x < 0), self.offset + sum(x for x in spans if x > 0)

    def widest_axis(self) -> int:
        return max(range(len(self.steps)), key=lambda axis: abs(self.steps[axis]))


Placement: TypeAlias = tuple[Index, ...]
"""An index for each axis of a node that has another size than 1."""


class Domain(NamedTuple):
    """A kernel's loop. All its reductions run along the same axes. No axis has the size 1."""

    sizes: Shape
    reduced: tuple[bool, ...]

    @property
    def outer(self) -> tuple[int, ...]:
        return tuple([axis for axis, is_reduced in enumerate(self.reduced) if not is_reduced])

    @property
    def inner(self) -> tuple[int, ...]:
        return tuple([axis for axis, is_reduced in enumerate(self.reduced) if is_reduced])

    @property
    def row_shape(self) -> Shape:
        return tuple([self.sizes[axis] for axis in self.inner])

    def along(self, axis: int) -> Index:
        return Index(0, tuple([int(each == axis) for each in range(len(self.sizes))]))

    def within_row(self, shape: Shape) -> Placement:
        """Return the indices that go through a row of this shape, in row-major order."""
        own = tuple(map(self.along, self.inner))
        return own if shape == self.row_shape else _reshaped(own, self.row_shape, shape, self.sizes)


class Piece(NamedTuple):
    """Some elements of a node, and the loop over them."""

    domain: Domain
    placement: Placement

    @staticmethod
    def whole(sizes: Shape) -> Piece:
        domain = Domain(sizes, (False,) * len(sizes))
        return Piece(domain, tuple(map(domain.along, range(len(sizes)))))

    def extended(self, domain: Domain) -> Piece:
        """Return it with one element for each row of a domain, whose outer axes are the piece's own."""
        placement = []
        for offset, steps in self.placement:
            own = iter(steps)
            placement.append(Index(offset, tuple([0 if is_reduced else next(own) for is_reduced in domain.reduced])))
        return Piece(domain, tuple(placement))

    def replacing(self, axis: int, start: int, axes: Sequence[tuple[int, int]]) -> Piece:
        """Replace an axis from `start` on with others, each given by its size and by its step along the old one."""
        kept = [(size, step) for size, step in axes if size != 1]
        sizes, reduced = self.domain
        domain = Domain(
            (*sizes[:axis], *[size for size, _ in kept], *sizes[axis + 1 :]),
            (*reduced[:axis], *[reduced[axis]] * len(kept), *reduced[axis + 1 :]),
        )
        placement = [
            Index(
                offset + start * steps[axis], (*steps[:axis], *[x * steps[axis] for _, x in kept], *steps[axis + 1 :])
            )
            for offset, steps in self.placement
        ]
        return Piece(domain, tuple(placement))


class Refinement(Exception):
    """A change to one axis of a loop that brings a placement closer to being affine."""

    def __init__(self, axis: int, size: int) -> None:
        self.axis, self.size = axis, size

    def pieces(self, piece: Piece) -> list[Piece]:
        raise NotImplementedError


class Cut(Refinement):
    """The first `size` indices of an axis need another loop than the rest."""

    def pieces(self, piece: Piece) -> list[Piece]:
        rest = piece.domain.sizes[self.axis] - self.size
        return [piece.replacing(self.axis, 0, [(self.size, 1)]), piece.replacing(self.axis, self.size, [(rest, 1)])]


class Factor(Refinement):
    """An axis must become two, of which the second has `size`."""

    def pieces(self, piece: Piece) -> list[Piece]:
        outer = piece.domain.sizes[self.axis] // self.size
        return [piece.replacing(self.axis, 0, [(outer, self.size), (self.size, 1)])]


def support(placement: Placement) -> tuple[int, ...]:
    """Return the axes of the loop that a placement depends on."""
    return tuple([axis for axis, steps in enumerate(zip(*[x.steps for x in placement], strict=True)) if any(steps)])


def weighted_sum(indices: Sequence[Index], weights: Sequence[int], rank: int) -> Index:
    terms = [index.scaled(weight) for index, weight in zip(indices, weights, strict=True)]
    return Index(sum(x.offset for x in terms), tuple([sum(x.steps[axis] for x in terms) for axis in range(rank)]))


def source_of(index_map: IndexMap, indices: tuple[Index, ...], sizes: Shape) -> tuple[int, tuple[Index, ...]]:
    """Return the port of the operand that has the elements, and where. Both tuples have an index for every axis."""
    found, port = list(indices), 0
    match index_map:
        case Slice(axis, start, step):
            found[axis] = indices[axis].scaled(step, start)
        case Permute():
            found[-len(index_map.order) :] = [indices[axis] for axis in index_map.inverse().order]
        case Reshape(old, new, trailing):
            run = indices[len(indices) - trailing - len(new) : len(indices) - trailing]
            return 0, index_map.inverse().replaced(indices, _reshaped(run, new, old, sizes))
        case Concatenate(axis, counts):
            ends = list(itertools.accumulate(counts))
            port = bisect.bisect_right(ends, indices[axis].bounds(sizes)[0])
            _is_below(indices[axis], ends[port], sizes)
            found[axis] = indices[axis].scaled(1, counts[port] - ends[port])
        case Update(part):
            if (within := _within(part, indices[part.axis], sizes)) is not None:
                found[part.axis], port = within, 1
    return port, tuple(found)


def _reshaped(indices: Sequence[Index], shape: Shape, new: Shape, sizes: Shape) -> tuple[Index, ...]:
    flat = weighted_sum(indices, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))], len(sizes))
    found = []
    for size in reversed(new):
        flat, remainder = _divided(flat, size, sizes)
        found.append(remainder)
    return tuple(reversed(found))


def _within(part: Slice, index: Index, sizes: Shape) -> Index | None:
    """Return an index as one into a slice, or None if it lies outside that."""
    step = abs(part.step)
    first = min(part.start, part.start + part.step * (part.count - 1))
    start = 0 if first < step else first  # With whole periods from 0 on, `y[1::2]` needs no piece for `y[0]`.
    if _is_below(index, start, sizes) or not _is_below(index, start + step * part.count, sizes):
        return None
    quotient, remainder = _divided(index.scaled(1, -start), step, sizes)
    if _is_below(remainder, first - start, sizes) or not _is_below(remainder, first - start + 1, sizes):
        return None
    return quotient if part.step > 0 else quotient.scaled(-1, part.count - 1)


def _is_below(index: Index, bound: int, sizes: Shape) -> bool:
    least, greatest = index.bounds(sizes)
    if greatest < bound or least >= bound:
        return greatest < bound
    axis = index.widest_axis()
    step, span = abs(index.steps[axis]), abs(index.steps[axis]) * (sizes[axis] - 1)
    # How far the first slab of that axis lies from crossing the bound.
    margin = bound - 1 - (greatest - span) if index.steps[axis] > 0 else least + span - bound
    raise Cut(axis, max(margin // step + 1, 1))


def _divided(index: Index, divisor: int, sizes: Shape) -> tuple[Index, Index]:
    """Return the quotient and the remainder."""
    low = Index(index.offset, tuple([step if step % divisor else 0 for step in index.steps]))
    least, greatest = low.bounds(sizes)
    carry = least // divisor
    if greatest // divisor != carry:
        axis = low.widest_axis()
        period = divisor // math.gcd(low.steps[axis], divisor)
        if sizes[axis] > period:
            tail = sizes[axis] % period
            raise Cut(axis, sizes[axis] - tail) if tail else Factor(axis, period)
        _is_below(low, (carry + 1) * divisor, sizes)
    quotient = Index(carry, tuple([0 if step % divisor else step // divisor for step in index.steps]))
    return quotient, low.scaled(1, -carry * divisor)
