// This GPU loop serves all layouts but transposes. A thread's lanes are groups of WIDTH consecutive elements, and the groups
// of a block's threads lie side by side. With PW_WHOLE_ROWS, no group crosses the end of a row.

#include "loop_gpu.h"

namespace pw {

constexpr int WIDTH = PW_WIDTH, GROUPS = N / WIDTH;
#ifndef PW_SPACING
#define PW_SPACING PW_THREADS  // how many groups lie between one of a thread's and its next
#endif
constexpr bool WHOLE_ROWS = PW_WHOLE_ROWS;
constexpr u32 AHEAD = PW_PREFETCH << 21;  // bytes: about what the memory delivers while one load waits

// A Chunk is the type of one aligned memory access.
template <int Bytes> using Chunk = Conditional<Bytes == 16, Chunk16, Unsigned<Bytes>>;

// Packed holds lanes as they come from memory. They are unpacked only once every load has been issued.
template <class T> struct Packed {
  static constexpr int group_bytes = WIDTH * sizeof(Raw<T>), bytes = group_bytes < 16 ? group_bytes : 16;
  static constexpr int chunks = group_bytes / bytes;
  struct Group { Chunk<bytes> chunk[chunks]; } group[GROUPS];
};

template <class T> PW_FN Lanes<T> unpack(const Packed<T>& x) { return normalize_bool(bit_cast<Lanes<T>>(x)); }

struct Cursor {
  const Loop& loop;
  const Index count, first;

  PW_FN explicit Cursor(const Loop& loop)
      : loop(loop), count(loop.count), first(Index(block_index()) * (PW_THREADS * N) + thread_index() * WIDTH) {}
  PW_FN Cursor(const Loop& loop, Index first) : loop(loop), count(loop.count), first(first) {}

  PW_FN bool idle() const { return first >= count; }
  PW_FN Index start(int group) const { return first + group * (PW_SPACING * WIDTH); }
  PW_FN bool whole(Index index) const { return WHOLE_ROWS || index + WIDTH <= count; }

  // Lanes beyond the end read the thread's first elements again, and are never stored.
  PW_FN Index readable_start(int group) const { return group == 0 || start(group) < count ? start(group) : first; }

  PW_FN Offset offset(int operand, int lane) const {
    const Index index = readable_start(lane / WIDTH), step = lane % WIDTH;
    if (WHOLE_ROWS) return offset_at<RANK>(loop, operand, index) + Offset(step) * Offset(loop.stride[operand][RANK - 1]);
    return offset_at<RANK>(loop, operand, index + step < count ? index + step : index);
  }

  template <Access A, class T> PW_FN auto load(int operand, const Raw<T>* from) const {
    if constexpr (A == dense || A == row_vector) {
      using P = Packed<T>;
      P x;
      PW_UNROLL for (int group = 0; group < GROUPS; ++group) {
        const Index index = readable_start(group);
        const Raw<T>* at = A == dense ? from + index : from + offset(operand, group * WIDTH);
        if (A == dense && AHEAD && index + Index(AHEAD / sizeof *at) < count) prefetch(at + AHEAD / sizeof *at);
        if (whole(index)) {
          PW_UNROLL for (int c = 0; c < P::chunks; ++c) {
            x.group[group].chunk[c] = reinterpret_cast<const Chunk<P::bytes>*>(at)[c];
          }
        } else {
          struct { Raw<T> lane[WIDTH]; } tail;
          PW_UNROLL for (int i = 0; i < WIDTH; ++i) tail.lane[i] = at[index + i < count ? i : 0];
          x.group[group] = bit_cast<typename P::Group>(tail);
        }
      }
      return x;
    } else {
      Lanes<T> x;
      PW_EACH x[i] = from[A == uniform ? 0 : offset(operand, A == row_scalar ? i - i % WIDTH : i)];
      return x;
    }
  }

  PW_FN Lanes<i64> indices(int operand) const {
    Lanes<i64> x;
    PW_EACH x[i] = offset(operand, i);
    return x;
  }

  // Stores whole groups. For a strided output, the layout makes each group one element.
  template <Access A, class T> PW_FN void store(int operand, Raw<T>* to, const Lanes<T>& x) const {
    using P = Packed<T>;
    const P packed = bit_cast<P>(x);
    PW_UNROLL for (int group = 0; group < GROUPS; ++group) {
      const Index index = start(group);
      if (group > 0 && index >= count) break;
      Raw<T>* at = A == dense ? to + index : to + offset(operand, group * WIDTH);
      if (whole(index)) {
        PW_UNROLL for (int c = 0; c < P::chunks; ++c) {
          reinterpret_cast<Chunk<P::bytes>*>(at)[c] = packed.group[group].chunk[c];
        }
      } else {
        PW_UNROLL for (int i = 0; i < WIDTH; ++i) if (index + i < count) at[i] = x[group * WIDTH + i];
      }
    }
  }

  PW_FN void loaded() const { compiler_barrier(); }
};

}  // namespace pw
