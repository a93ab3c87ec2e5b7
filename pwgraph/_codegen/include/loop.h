// This header describes a kernel's loop. `layout.py` chooses the accesses, and `loop.py` packs the struct.

namespace pw {

constexpr int RANK = PW_RANK;

enum Access {
  dense,       // in the loop's own order, without gaps
  uniform,     // one element for all
  row_vector,  // rows without gaps, each of them aligned
  row_scalar,  // one element for each row
  transposed,  // runs along the loop's last axis but one
  strided,     // anything
};

struct Axis {
  i64 size;
  u64 multiplier, shift;  // divide by the size; by the number of tiles, on a tiled axis
};

struct Loop {
  i64 count;
  Axis axis[RANK];                // the outermost first
  i64 stride[PW_OPERANDS][RANK];  // in elements: of the inputs, the indices and the outputs
  i64 word[PW_WORDS];             // the plan's constants, inverses and table addresses
};

}  // namespace pw
