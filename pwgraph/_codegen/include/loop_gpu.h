// This header holds the division-free index arithmetic that the GPU loops share.

#include "loop.h"

namespace pw {

using Index = PW_INDEX;
using Offset = Conditional<sizeof(Index) == 4, i32, i64>;

// Returns index % size, the coordinate along `axis`, and leaves index / size in `index`.
PW_FN Index pop_coordinate(Index& index, const Axis& axis, Index size) {
  const Index outer = (mul_high(index, Index(axis.multiplier)) + index) >> u32(axis.shift), coordinate = index - outer * size;
  index = outer;
  return coordinate;
}

// Returns an operand's offset at an index that runs over the first `Axes` axes.
template <int Axes> PW_FN Offset offset_at(const Loop& loop, int operand, Index index) {
  Offset sum = 0;
  PW_UNROLL for (int axis = Axes - 1; axis > 0; --axis) {
    sum += Offset(pop_coordinate(index, loop.axis[axis], loop.axis[axis].size)) * Offset(loop.stride[operand][axis]);
  }
  return Axes ? sum + Offset(index) * Offset(loop.stride[operand][0]) : 0;
}

// Keeps loads from sinking below stores, because an output may alias an input of another type.
PW_FN void compiler_barrier() { asm volatile("" ::: "memory"); }

template <class T> PW_FN Lanes<T> unpack(const Lanes<T>& x) { return normalize_bool(x); }

// Fills a table with a function of every value of the 16-bit type T. It takes one thread for each entry.
template <class T, class Entry, class Function> PW_FN void fill_table(Entry* table, Function function) {
  const u32 index = block_index() * PW_THREADS + thread_index();
  table[index] = function(splat<T>(index))[0];
}

}  // namespace pw
