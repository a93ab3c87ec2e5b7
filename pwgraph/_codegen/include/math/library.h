// The maths library computes every approximate mode from IEEE operations, explicit FMAs and integer operations, in the
// same order on every device. Reordering any of its arithmetic changes results that users rely on bit for bit.

#include "math/vec.h"
#include "math/double_word.h"
#include "math/coefficients.h"
#include "math/exp.h"
#include "math/log.h"
#include "math/power.h"
#include "math/trig.h"
#include "math/inverse_trig.h"
#include "math/hyperbolic.h"
#include "math/erf.h"
#include "math/activations.h"
