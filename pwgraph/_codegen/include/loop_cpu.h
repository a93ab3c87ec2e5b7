// The CPU loop splits the elements into blocks of N, and shares the blocks among threads.

#include "loop.h"

namespace pw {

// A Cursor holds where a block starts, and how many of its lanes are real elements.
struct Cursor {
  const Loop& loop;
  i64 index, position[RANK];
  int count;
  u8 row_of[2 * N], column_of[2 * N];  // for rows shorter than a block

  explicit Cursor(const Loop& loop) : loop(loop) {
    if (row_size() < N) {
      for (int i = 0, row = 0, column = 0; i < 2 * N; ++i) {
        row_of[i] = row, column_of[i] = column;
        if (++column == row_size()) column = 0, ++row;
      }
    }
  }

  PW_FN i64 row_size() const { return loop.axis[RANK - 1].size; }

  PW_FN void advance(i64* at, i64 steps) const {
    for (int axis = RANK - 1; axis >= 0; --axis) {
      const u64 sum = at[axis] + steps, size = loop.axis[axis].size;
      at[axis] = sum;
      if (sum < size) break;
      steps = (mul_high(sum, loop.axis[axis].multiplier) + sum) >> loop.axis[axis].shift;
      at[axis] -= steps * size;
    }
  }

  PW_FN i64 offset(int operand, const i64* at) const {
    i64 sum = 0;
    for (int axis = 0; axis < RANK; ++axis) sum += at[axis] * loop.stride[operand][axis];
    return sum;
  }

  // Calls visit(lane, offset) for each element of the block.
  template <class Visit> __attribute__((noinline, optimize("no-tree-vectorize"))) void walk(int operand, Visit visit) const {
    const i64 step = loop.stride[operand][RANK - 1], row_step = loop.stride[operand][RANK - 2], column = position[RANK - 1];
    const int lanes = count;
    if (row_size() < N && position[RANK - 2] + row_of[column + lanes - 1] < loop.axis[RANK - 2].size) {
      const i64 start = offset(operand, position) - column * step;
      const u8 *rows = row_of + column, *columns = column_of + column;
      for (int i = 0; i < lanes; ++i) visit(i, start + rows[i] * row_step + columns[i] * step);
      return;
    }
    i64 at[RANK];
    __builtin_memcpy(at, position, sizeof at);
    for (int done = 0; done < lanes;) {
      const i64 start = offset(operand, at), left = row_size() - at[RANK - 1], run = left < lanes - done ? left : lanes - done;
      for (int i = 0; i < run; ++i) visit(done + i, start + i * step);
      done += run;
      advance(at, run);
    }
  }

  PW_FN bool in_one_row(int operand, i64 step) const {
    return loop.stride[operand][RANK - 1] == step && position[RANK - 1] + N <= row_size();
  }

  // Loads a strided block. Spare lanes repeat the first element, so that they trigger no slow path of their own.
  template <class R> __attribute__((noinline)) void gather(int operand, R* lanes, const R* from) const {
    walk(operand, [=](int i, i64 at) { lanes[i] = from[at]; });
    for (int i = count; i < N; ++i) lanes[i] = lanes[0];
  }

  template <Access A, class T> PW_FN Lanes<T> load(int operand, const Raw<T>* from) const {
    Lanes<T> x;
    if (A == uniform) x = splat<T>(*from);
    else if (A == dense && count == N) __builtin_memcpy(&x, from + index, sizeof x);
    else if (A != dense && in_one_row(operand, 1)) __builtin_memcpy(&x, from + offset(operand, position), sizeof x);
    else if (A != dense && in_one_row(operand, 0)) x = splat<T>(from[offset(operand, position)]);
    else gather(operand, reinterpret_cast<Bits<T>*>(x.lane), reinterpret_cast<const Bits<T>*>(from));
    return x;
  }

  PW_FN Lanes<i64> indices(int operand) const {
    Lanes<i64> x = {};
    walk(operand, [&](int i, i64 at) { x[i] = at; });
    return x;
  }

  template <class R> PW_FN void scatter(int operand, R* to, const R* lanes) const {
    walk(operand, [=](int i, i64 at) { to[at] = lanes[i]; });
  }

  template <Access A, class T> PW_FN void store(int operand, Raw<T>* to, const Lanes<T>& x) const {
    if (A == dense && count == N) __builtin_memcpy(to + index, &x, sizeof x);
    else if (A != dense && in_one_row(operand, 1)) __builtin_memcpy(to + offset(operand, position), &x, sizeof x);
    else scatter(operand, reinterpret_cast<Bits<T>*>(to), reinterpret_cast<const Bits<T>*>(x.lane));
  }

  PW_FN void loaded() const {}
};

template <class T> PW_FN Lanes<T> unpack(const Lanes<T>& x) { return normalize_bool(x); }

// Calls work() in the default environment. It is not inlined, so that a kernel holds one copy of its loop.
template <class Work> __attribute__((noinline)) ThreadResult call_work(void* work) {
  const DefaultEnvironment environment;
  (*static_cast<Work*>(work))();
  return {};
}

// Calls work() once on each of up to `threads` threads, the caller's among them, and waits for them. The threads live
// for one call, so no pool breaks in a forked child. Each inherits the caller's affinity.
template <class Work> void run_on_threads(i64 threads, Work work) {
  Thread* others = static_cast<Thread*>(__builtin_alloca(threads * sizeof(Thread)));
  int started = 0;
  while (started < threads - 1 && others[started].start(call_work<Work>, &work)) ++started;
  call_work<Work>(&work);
  while (started) others[--started].join();
}

// Calls body(cursor) for each block. Each thread takes the next share of blocks until none is left.
template <class Body> void run(const Loop& loop, i64 threads, Body body) {
  const i64 share = (loop.count / (8 * threads * N) + 1) * N;
  i64 next = 0;
  run_on_threads(threads, [&loop, &next, share, body] {
    Cursor at(loop);
    for (i64 start; (start = __atomic_fetch_add(&next, share, __ATOMIC_RELAXED)) < loop.count;) {
      const i64 end = start + share < loop.count ? start + share : loop.count;
      for (i64& coordinate : at.position) coordinate = 0;
      at.advance(at.position, start);
      for (at.index = start; at.index < end; at.index += N) {
        at.count = end - at.index < N ? end - at.index : N;
        body(at);
        at.advance(at.position, N);
      }
    }
  });
}

// Fills a table with a function of every value of the 16-bit type T.
template <class T, class Entry, class Function> void fill_table(Entry* table, Function function) {
  const DefaultEnvironment environment;
  for (int first = 0; first < 1 << 16; first += N) {
    Lanes<T> x;
    PW_EACH x[i] = first + i;
    const auto entries = function(x);
    __builtin_memcpy(table + first, &entries, sizeof entries);
  }
}

}  // namespace pw
