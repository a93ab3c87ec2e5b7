// What the loops on a GPU share: index arithmetic without division.

#include "loop.h"

namespace pw {

using Index = PW_INDEX;
using Offset = Either<sizeof(Index) == 4, i32, i64>;

// Takes the coordinate along `axis`, which has `size` steps, off the end of an index.
PW_FN Index take_coordinate(Index& index, const Axis& axis, Index size) {
  const Index rest = (high_product(index, Index(axis.multiplier)) + index) >> u32(axis.shift), coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

// An operand's offset at an index that runs over the first `Axes` axes.
template <int Axes> PW_FN Offset offset_at(const Loop& loop, int operand, Index index) {
  Offset sum = 0;
  PW_UNROLL for (int axis = Axes - 1; axis > 0; --axis) {
    sum += Offset(take_coordinate(index, loop.axis[axis], loop.axis[axis].size)) * Offset(loop.stride[operand][axis]);
  }
  return Axes ? sum + Offset(index) * Offset(loop.stride[operand][0]) : 0;
}

// An output may be an input, perhaps of another type, so no load may sink below a store.
PW_FN void loads_come_first() { asm volatile("" ::: "memory"); }

template <class T> PW_FN Lanes<T> unpack(const Lanes<T>& x) { return canonical(x); }

}  // namespace pw
