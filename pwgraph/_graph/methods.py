"""`Graph`'s method for each mode, and cuDNN's other names for some of them."""
# scripts/generate writes this file from the op table.
# fmt: off

from pwgraph._core.dtypes import TypeLike
from pwgraph._graph.draft import Draft
from pwgraph._graph.tensor import Operand, Tensor, add_node
from pwgraph._ops import OPS
from pwgraph._ops import PointwiseMode as M
from pwgraph._ops.attributes import checked_attributes


class ModeMethods:
    """Each method adds a node and returns its result. `name` labels the node in messages."""

    _draft: Draft

    def _node(self, mode: M, name: str, compute: TypeLike, *operands: Operand, **given: object) -> Tensor:
        attributes = checked_attributes(OPS[mode], given) if given else ()
        return add_node(self._draft, mode, operands, name, compute, attributes)

    def add(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a + b`. Integers wrap; on bool it is *or*."""
        return self._node(M.ADD, name, compute_data_type, a, b)

    def sub(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a - b`."""
        return self._node(M.SUB, name, compute_data_type, a, b)

    def mul(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a * b`. Integers wrap; on bool it is *and*."""
        return self._node(M.MUL, name, compute_data_type, a, b)

    def add_square(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a + b * b`, rounded twice."""
        return self._node(M.ADD_SQUARE, name, compute_data_type, a, b)

    def neg(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`-input`."""
        return self._node(M.NEG, name, compute_data_type, input)

    def abs(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The magnitude."""
        return self._node(M.ABS, name, compute_data_type, input)

    def min(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The smaller operand. A NaN gives NaN, and -0.0 is below +0.0."""
        return self._node(M.MIN, name, compute_data_type, input0, input1)

    def max(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The larger operand. A NaN gives NaN, and +0.0 is above -0.0."""
        return self._node(M.MAX, name, compute_data_type, input0, input1)

    def sqrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The square root, correctly rounded."""
        return self._node(M.SQRT, name, compute_data_type, input)

    def reciprocal(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`1 / input`, correctly rounded."""
        return self._node(M.RECIPROCAL, name, compute_data_type, input)

    def div(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a / b`, correctly rounded. Integers give float64, unless an integer compute type is declared."""
        return self._node(M.DIV, name, compute_data_type, a, b)

    def mod(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The remainder with the dividend's sign, as C's `fmod`. It is not `numpy.mod`."""
        return self._node(M.MOD, name, compute_data_type, input0, input1)

    def floor_mod(
        self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """The remainder with the divisor's sign, as Python's `%`."""
        return self._node(M.FLOOR_MOD, name, compute_data_type, input0, input1)

    def floor_div(
        self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """The quotient rounded down, as Python's `//`."""
        return self._node(M.FLOOR_DIV, name, compute_data_type, input0, input1)

    def floor(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Round toward minus infinity."""
        return self._node(M.FLOOR, name, compute_data_type, input)

    def ceil(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Round toward plus infinity."""
        return self._node(M.CEIL, name, compute_data_type, input)

    def trunc(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Round toward zero."""
        return self._node(M.TRUNC, name, compute_data_type, input)

    def round(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Round to the nearest whole number, a half to the even one."""
        return self._node(M.ROUND, name, compute_data_type, input)

    def sign(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """-1, 0 or 1; NaN for NaN."""
        return self._node(M.SIGN, name, compute_data_type, input)

    def copysign(
        self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """The magnitude of `input0` with the sign of `input1`. A NaN counts as positive."""
        return self._node(M.COPYSIGN, name, compute_data_type, input0, input1)

    def nextafter(
        self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """The value next to `input0` in the direction of `input1`."""
        return self._node(M.NEXTAFTER, name, compute_data_type, input0, input1)

    def signbit(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether the sign bit is set. False for a NaN."""
        return self._node(M.SIGNBIT, name, compute_data_type, input)

    def isnan(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether it is NaN."""
        return self._node(M.ISNAN, name, compute_data_type, input)

    def isinf(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether it is infinite."""
        return self._node(M.ISINF, name, compute_data_type, input)

    def isfinite(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether it is neither infinite nor NaN."""
        return self._node(M.ISFINITE, name, compute_data_type, input)

    def cmp_eq(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input == comparison`."""
        return self._node(M.CMP_EQ, name, compute_data_type, input, comparison)

    def cmp_neq(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input != comparison`."""
        return self._node(M.CMP_NEQ, name, compute_data_type, input, comparison)

    def cmp_gt(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input > comparison`."""
        return self._node(M.CMP_GT, name, compute_data_type, input, comparison)

    def cmp_ge(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input >= comparison`."""
        return self._node(M.CMP_GE, name, compute_data_type, input, comparison)

    def cmp_lt(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input < comparison`."""
        return self._node(M.CMP_LT, name, compute_data_type, input, comparison)

    def cmp_le(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input <= comparison`."""
        return self._node(M.CMP_LE, name, compute_data_type, input, comparison)

    def logical_and(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether both are non-zero."""
        return self._node(M.LOGICAL_AND, name, compute_data_type, a, b)

    def logical_or(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether either is non-zero."""
        return self._node(M.LOGICAL_OR, name, compute_data_type, a, b)

    def logical_xor(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether exactly one is non-zero."""
        return self._node(M.LOGICAL_XOR, name, compute_data_type, a, b)

    def logical_not(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether it is zero."""
        return self._node(M.LOGICAL_NOT, name, compute_data_type, input)

    def bitwise_and(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a & b`, on integers or bool."""
        return self._node(M.BITWISE_AND, name, compute_data_type, a, b)

    def bitwise_or(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a | b`, on integers or bool."""
        return self._node(M.BITWISE_OR, name, compute_data_type, a, b)

    def bitwise_xor(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a ^ b`, on integers or bool."""
        return self._node(M.BITWISE_XOR, name, compute_data_type, a, b)

    def bitwise_invert(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`~input`, on integers or bool."""
        return self._node(M.BITWISE_INVERT, name, compute_data_type, input)

    def bitwise_left_shift(
        self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`a << b`. A count that is negative or too large shifts every bit out."""
        return self._node(M.BITWISE_LEFT_SHIFT, name, compute_data_type, a, b)

    def bitwise_right_shift(
        self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`a >> b`, keeping the sign. A count that is negative or too large shifts every bit out."""
        return self._node(M.BITWISE_RIGHT_SHIFT, name, compute_data_type, a, b)

    def identity(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The operand, converted to the node's types."""
        return self._node(M.IDENTITY, name, compute_data_type, input)

    def binary_select(
        self, input0: Operand, input1: Operand, mask: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input0` where `mask` is non-zero, else `input1`."""
        return self._node(M.BINARY_SELECT, name, compute_data_type, input0, input1, mask)

    def gen_index(self, input: Operand, axis: int, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Each element's index along `axis`, in the shape of `input`."""
        return self._node(M.GEN_INDEX, name, compute_data_type, input, axis=axis)

    def exp(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """e to the power of `input`."""
        return self._node(M.EXP, name, compute_data_type, input)

    def expm1(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`exp(input) - 1`, accurate near zero."""
        return self._node(M.EXPM1, name, compute_data_type, input)

    def log(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The natural logarithm."""
        return self._node(M.LOG, name, compute_data_type, input)

    def log1p(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`log(1 + input)`, accurate near zero."""
        return self._node(M.LOG1P, name, compute_data_type, input)

    def log2(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The logarithm to base 2."""
        return self._node(M.LOG2, name, compute_data_type, input)

    def log10(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The logarithm to base 10."""
        return self._node(M.LOG10, name, compute_data_type, input)

    def logaddexp(
        self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`log(exp(input0) + exp(input1))`, without overflow."""
        return self._node(M.LOGADDEXP, name, compute_data_type, input0, input1)

    def pow(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input0 ** input1`. Integers wrap, and a negative exponent gives 0 unless the base is 1 or -1."""
        return self._node(M.POW, name, compute_data_type, input0, input1)

    def rsqrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`1 / sqrt(input)`."""
        return self._node(M.RSQRT, name, compute_data_type, input)

    def cbrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The real cube root."""
        return self._node(M.CBRT, name, compute_data_type, input)

    def hypot(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`sqrt(input0**2 + input1**2)`, without overflow."""
        return self._node(M.HYPOT, name, compute_data_type, input0, input1)

    def erf(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The error function."""
        return self._node(M.ERF, name, compute_data_type, input)

    def sin(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The sine of an angle in radians."""
        return self._node(M.SIN, name, compute_data_type, input)

    def cos(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The cosine of an angle in radians."""
        return self._node(M.COS, name, compute_data_type, input)

    def tan(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The tangent of an angle in radians."""
        return self._node(M.TAN, name, compute_data_type, input)

    def asin(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The inverse sine."""
        return self._node(M.ASIN, name, compute_data_type, input)

    def acos(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The inverse cosine."""
        return self._node(M.ACOS, name, compute_data_type, input)

    def atan(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The inverse tangent."""
        return self._node(M.ATAN, name, compute_data_type, input)

    def atan2(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The angle of the point with y = `input0` and x = `input1`."""
        return self._node(M.ATAN2, name, compute_data_type, input0, input1)

    def sinh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The hyperbolic sine."""
        return self._node(M.SINH, name, compute_data_type, input)

    def cosh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The hyperbolic cosine."""
        return self._node(M.COSH, name, compute_data_type, input)

    def asinh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The inverse hyperbolic sine."""
        return self._node(M.ASINH, name, compute_data_type, input)

    def acosh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The inverse hyperbolic cosine."""
        return self._node(M.ACOSH, name, compute_data_type, input)

    def atanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The inverse hyperbolic tangent."""
        return self._node(M.ATANH, name, compute_data_type, input)

    def relu(
        self, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`max(input, 0)`. With attributes: `lower + slope * (input - lower)` below `lower`, and at most `upper`."""
        return self._node(
            M.RELU_FWD, name, compute_data_type, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def tanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The hyperbolic tangent."""
        return self._node(M.TANH_FWD, name, compute_data_type, input)

    def sigmoid(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`1 / (1 + exp(-input))`."""
        return self._node(M.SIGMOID_FWD, name, compute_data_type, input)

    def elu(
        self, input: Operand, elu_alpha: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`alpha * (exp(input) - 1)` below 0, else `input`."""
        return self._node(M.ELU_FWD, name, compute_data_type, input, elu_alpha=elu_alpha)

    def gelu(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input / 2 * (1 + erf(input / sqrt(2)))`."""
        return self._node(M.GELU_FWD, name, compute_data_type, input)

    def softplus(
        self, input: Operand, softplus_beta: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`log(1 + exp(beta * input)) / beta`."""
        return self._node(M.SOFTPLUS_FWD, name, compute_data_type, input, softplus_beta=softplus_beta)

    def swish(
        self, input: Operand, swish_beta: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input * sigmoid(beta * input)`."""
        return self._node(M.SWISH_FWD, name, compute_data_type, input, swish_beta=swish_beta)

    def gelu_approx_tanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """GELU in its tanh form."""
        return self._node(M.GELU_APPROX_TANH_FWD, name, compute_data_type, input)

    def relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `relu` at `input`."""
        return self._node(
            M.RELU_BWD, name, compute_data_type, loss, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def tanh_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `tanh` at `input`."""
        return self._node(M.TANH_BWD, name, compute_data_type, loss, input)

    def sigmoid_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `sigmoid` at `input`."""
        return self._node(M.SIGMOID_BWD, name, compute_data_type, loss, input)

    def elu_backward(
        self, loss: Operand, input: Operand, elu_alpha: float | None = None, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `elu` at `input`."""
        return self._node(M.ELU_BWD, name, compute_data_type, loss, input, elu_alpha=elu_alpha)

    def gelu_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `gelu` at `input`."""
        return self._node(M.GELU_BWD, name, compute_data_type, loss, input)

    def softplus_backward(
        self, loss: Operand, input: Operand, softplus_beta: float | None = None, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `softplus` at `input`."""
        return self._node(M.SOFTPLUS_BWD, name, compute_data_type, loss, input, softplus_beta=softplus_beta)

    def swish_backward(
        self, loss: Operand, input: Operand, swish_beta: float | None = None, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `swish` at `input`."""
        return self._node(M.SWISH_BWD, name, compute_data_type, loss, input, swish_beta=swish_beta)

    def gelu_approx_tanh_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `gelu_approx_tanh` at `input`."""
        return self._node(M.GELU_APPROX_TANH_BWD, name, compute_data_type, loss, input)

    def bias(self, input: Operand, bias: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input + bias`."""
        return self._node(M.ADD, name, compute_data_type, input, bias)

    def scale(self, input: Operand, scale: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input * scale`."""
        return self._node(M.MUL, name, compute_data_type, input, scale)

    def leaky_relu(
        self, input: Operand, negative_slope: float, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`negative_slope * input` below 0, else `input`."""
        return self._node(M.RELU_FWD, name, compute_data_type, input, negative_slope=negative_slope)

    def leaky_relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `leaky_relu` at `input`."""
        return self._node(M.RELU_BWD, name, compute_data_type, loss, input, negative_slope=negative_slope)
