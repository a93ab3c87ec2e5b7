// This GPU loop serves transposed inputs. A block takes a square tile of the last two axes, and such an input
// is read along its own rows and transposed in shared memory.

#include "loop_gpu.h"

namespace pw {

constexpr int TILE = PW_TILE, ROWS_AT_ONCE = PW_THREADS / TILE;
static_assert(N * ROWS_AT_ONCE == TILE, "the lanes must cover the tile");

// Returns the block's tile in shared memory. Its rows are padded to avoid bank conflicts.
template <class B> PW_FN auto& shared_tile() {
  PW_SHARED static B tile[TILE][TILE + (sizeof(B) < 4 ? 4 / sizeof(B) : 1)];
  return tile;
}

struct Cursor {
  const Loop& loop;
  const Index rows, columns, across, down;
  Index batch, top, left;

  PW_FN explicit Cursor(const Loop& loop)
      : loop(loop), rows(loop.axis[RANK - 2].size), columns(loop.axis[RANK - 1].size),
        across(thread_index() % TILE), down(thread_index() / TILE), batch(block_index()) {
    left = pop_coordinate(batch, loop.axis[RANK - 1], (columns + TILE - 1) / TILE) * TILE;
    top = pop_coordinate(batch, loop.axis[RANK - 2], (rows + TILE - 1) / TILE) * TILE;
  }

  PW_FN bool idle() const { return false; }
  PW_FN Index line(int lane) const { return down + lane * ROWS_AT_ONCE; }

  // Positions beyond an edge read the edge again, and are never stored.
  PW_FN Offset offset(int operand, Index row, Index column) const {
    row = top + row < rows ? top + row : rows - 1;
    column = left + column < columns ? left + column : columns - 1;
    return offset_at<RANK - 2>(loop, operand, batch) + Offset(row) * Offset(loop.stride[operand][RANK - 2]) +
           Offset(column) * Offset(loop.stride[operand][RANK - 1]);
  }

  template <Access A, class T> PW_FN Lanes<T> load(int operand, const Raw<T>* from) const {
    Lanes<T> x;
    if constexpr (A == transposed) {
      auto& tile = shared_tile<Bits<T>>();
      PW_EACH x[i] = from[offset(operand, across, line(i))];
      block_barrier();  // Inputs of one size take turns in the tile.
      PW_EACH tile[line(i)][across] = bits(x[i]);
      block_barrier();
      PW_EACH x[i] = bit_cast<Raw<T>>(tile[across][line(i)]);
    } else {
      PW_EACH x[i] = from[A == uniform ? 0 : offset(operand, line(i), across)];
    }
    return x;
  }

  PW_FN Lanes<i64> indices(int operand) const {
    Lanes<i64> x;
    PW_EACH x[i] = offset(operand, line(i), across);
    return x;
  }

  template <Access A, class T> PW_FN void store(int operand, Raw<T>* to, const Lanes<T>& x) const {
    PW_EACH if (top + line(i) < rows && left + across < columns) to[offset(operand, line(i), across)] = x[i];
  }

  PW_FN void loaded() const { compiler_barrier(); }
};

}  // namespace pw
