"""Which of the items that are assigned to one row wins. In NumPy it is the last, and on the GPU any would."""

from typing import Any

import theano.tensor as T
from theano import scalar
from theano.ifelse import ifelse
from theano.tensor.subtensor import AdvancedIncSubtensor1, advanced_subtensor1

from .building import counting, digits, elementwise, integer, lengths

_MOST_TO_PAIR = 1 << 10


def is_last(rows: Any, count: Any, may_be_negative: bool) -> Any:
    """A column. `count` is the number of rows that there are."""
    count = T.maximum(count, 1)
    rows = rows % count if may_be_negative else rows  # the assignment itself refuses a row out of bounds
    few = rows[:_MOST_TO_PAIR]  # a linker that is not lazy computes both branches
    in_pairs, by_race = _later_equals(few), T.cast(~_wins(rows, count), "int32")
    columns = [T.patternbroadcast(each, [False, True]) for each in (in_pairs.dimshuffle(0, "x"), by_race)]
    return ifelse(lengths(rows)[0] <= _MOST_TO_PAIR, *columns) < 1


def _later_equals(rows: Any) -> Any:
    def is_later_equal(row: Any, position: Any, other_row: Any, other_position: Any) -> Any:
        return scalar.eq(row, other_row) & (other_position > position)

    positions = digits(lengths(rows)[0])
    pairs = elementwise(is_later_equal, rows.dimshuffle(0, "x"), positions.dimshuffle(0, "x"), rows, positions)
    return T.Sum([1], "int32", "int32")(pairs)


def _wins(rows: Any, count: Any) -> Any:
    """The GPU has no atomic maximum, but in a sum a far larger term shows.

    So each adds a weight to its row, which grows steeply with a digit of its position, and stays in the race only if
    the sum shows no larger one. Four digits fit in float64's exponents.
    """
    size = T.opt.Assert("too many items are assigned at once")(lengths(rows)[0], lengths(rows)[0] <= 1 << 28)
    position = counting([size, integer(1)], integer(0))

    def race(is_left: Any, low_bits: int, bits: int) -> Any:
        exponent = position // (1 << low_bits) % (1 << bits) * (low_bits + 2) - 1000
        weight = is_left * T.exp2(T.cast(exponent, "float64"))
        sums = AdvancedIncSubtensor1()(T.alloc(T.constant(0, dtype="float64"), count, 1), weight, rows)
        return advanced_subtensor1(sums, rows) < weight * (2 << low_bits)

    return race(race(race(race(1, 22, 6), 16, 6), 9, 7), 0, 9)
