"""The method for each mode, and cuDNN's other names for some of them."""
# scripts/generate writes this file from the op table.
# fmt: off

from abc import abstractmethod
from typing import Any, Generic, TypeAlias, TypeVar

from pwgraph._core.dtypes import TypeLike

T = TypeVar("T")
Operand: TypeAlias = Any
"""A tensor, an array that is then bound, or on a `Graph` a Python number."""

ALIASES = {"bias": "add", "scale": "mul", "leaky_relu": "relu", "leaky_relu_backward": "relu_backward"}


class CommonMethods(Generic[T]):
    """The methods that `Graph` and `compat.pygraph` share. Each adds a node and returns its result, a tensor `T`."""

    @abstractmethod
    def _node(self, method: str, name: str, compute: TypeLike, *operands: Operand, **attributes: Any) -> T: ...

    def add(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a + b`. Integers wrap; on bool it is *or*."""
        return self._node("add", name, compute_data_type, a, b)

    def sub(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a - b`."""
        return self._node("sub", name, compute_data_type, a, b)

    def mul(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a * b`. Integers wrap; on bool it is *and*."""
        return self._node("mul", name, compute_data_type, a, b)

    def add_square(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a + b * b`, rounded twice."""
        return self._node("add_square", name, compute_data_type, a, b)

    def neg(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`-input`."""
        return self._node("neg", name, compute_data_type, input)

    def abs(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The magnitude."""
        return self._node("abs", name, compute_data_type, input)

    def min(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The smaller operand. A NaN gives NaN, and -0.0 is below +0.0."""
        return self._node("min", name, compute_data_type, input0, input1)

    def max(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The larger operand. A NaN gives NaN, and +0.0 is above -0.0."""
        return self._node("max", name, compute_data_type, input0, input1)

    def sqrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The square root, correctly rounded."""
        return self._node("sqrt", name, compute_data_type, input)

    def reciprocal(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`1 / input`, correctly rounded."""
        return self._node("reciprocal", name, compute_data_type, input)

    def div(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a / b`, correctly rounded. Integers give float64, unless an integer compute type is declared."""
        return self._node("div", name, compute_data_type, a, b)

    def mod(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The remainder with the dividend's sign, as C's `fmod`. It is not `numpy.mod`."""
        return self._node("mod", name, compute_data_type, input0, input1)

    def floor_mod(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The remainder with the divisor's sign, as Python's `%`."""
        return self._node("floor_mod", name, compute_data_type, input0, input1)

    def floor(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Round toward minus infinity."""
        return self._node("floor", name, compute_data_type, input)

    def ceil(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Round toward plus infinity."""
        return self._node("ceil", name, compute_data_type, input)

    def cmp_eq(self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input == comparison`."""
        return self._node("cmp_eq", name, compute_data_type, input, comparison)

    def cmp_neq(self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input != comparison`."""
        return self._node("cmp_neq", name, compute_data_type, input, comparison)

    def cmp_gt(self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input > comparison`."""
        return self._node("cmp_gt", name, compute_data_type, input, comparison)

    def cmp_ge(self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input >= comparison`."""
        return self._node("cmp_ge", name, compute_data_type, input, comparison)

    def cmp_lt(self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input < comparison`."""
        return self._node("cmp_lt", name, compute_data_type, input, comparison)

    def cmp_le(self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input <= comparison`."""
        return self._node("cmp_le", name, compute_data_type, input, comparison)

    def logical_and(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether both are non-zero."""
        return self._node("logical_and", name, compute_data_type, a, b)

    def logical_or(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether either is non-zero."""
        return self._node("logical_or", name, compute_data_type, a, b)

    def logical_not(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether it is zero."""
        return self._node("logical_not", name, compute_data_type, input)

    def identity(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The operand, converted to the node's types."""
        return self._node("identity", name, compute_data_type, input)

    def binary_select(
        self, input0: Operand, input1: Operand, mask: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`input0` where `mask` is non-zero, else `input1`."""
        return self._node("binary_select", name, compute_data_type, input0, input1, mask)

    def exp(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """e to the power of `input`."""
        return self._node("exp", name, compute_data_type, input)

    def log(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The natural logarithm."""
        return self._node("log", name, compute_data_type, input)

    def pow(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input0 ** input1`. Integers wrap, and a negative exponent gives 0 unless the base is 1 or -1."""
        return self._node("pow", name, compute_data_type, input0, input1)

    def rsqrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`1 / sqrt(input)`."""
        return self._node("rsqrt", name, compute_data_type, input)

    def erf(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The error function."""
        return self._node("erf", name, compute_data_type, input)

    def sin(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The sine of an angle in radians."""
        return self._node("sin", name, compute_data_type, input)

    def cos(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The cosine of an angle in radians."""
        return self._node("cos", name, compute_data_type, input)

    def tan(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The tangent of an angle in radians."""
        return self._node("tan", name, compute_data_type, input)

    def tanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The hyperbolic tangent."""
        return self._node("tanh", name, compute_data_type, input)

    def sigmoid(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`1 / (1 + exp(-input))`."""
        return self._node("sigmoid", name, compute_data_type, input)

    def gelu(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input / 2 * (1 + erf(input / sqrt(2)))`."""
        return self._node("gelu", name, compute_data_type, input)

    def gelu_approx_tanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """GELU in its tanh form."""
        return self._node("gelu_approx_tanh", name, compute_data_type, input)

    def tanh_backward(self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`loss` times the derivative of `tanh` at `input`."""
        return self._node("tanh_backward", name, compute_data_type, loss, input)

    def sigmoid_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `sigmoid` at `input`."""
        return self._node("sigmoid_backward", name, compute_data_type, loss, input)

    def gelu_backward(self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`loss` times the derivative of `gelu` at `input`."""
        return self._node("gelu_backward", name, compute_data_type, loss, input)

    def gelu_approx_tanh_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `gelu_approx_tanh` at `input`."""
        return self._node("gelu_approx_tanh_backward", name, compute_data_type, loss, input)

    def bias(self, input: Operand, bias: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input + bias`."""
        return self._node("bias", name, compute_data_type, input, bias)

    def scale(self, input: Operand, scale: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`input * scale`."""
        return self._node("scale", name, compute_data_type, input, scale)


class GraphMethods(CommonMethods[T]):
    """The methods that cuDNN's frontend lacks, or gives other parameters."""

    def floor_div(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The quotient rounded down, as Python's `//`."""
        return self._node("floor_div", name, compute_data_type, input0, input1)

    def trunc(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Round toward zero."""
        return self._node("trunc", name, compute_data_type, input)

    def round(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Round to the nearest whole number, a half to the even one."""
        return self._node("round", name, compute_data_type, input)

    def sign(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """-1, 0 or 1; NaN for NaN."""
        return self._node("sign", name, compute_data_type, input)

    def copysign(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The magnitude of `input0` with the sign of `input1`. A NaN counts as positive."""
        return self._node("copysign", name, compute_data_type, input0, input1)

    def nextafter(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The value next to `input0` in the direction of `input1`."""
        return self._node("nextafter", name, compute_data_type, input0, input1)

    def signbit(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether the sign bit is set. False for a NaN."""
        return self._node("signbit", name, compute_data_type, input)

    def isnan(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether it is NaN."""
        return self._node("isnan", name, compute_data_type, input)

    def isinf(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether it is infinite."""
        return self._node("isinf", name, compute_data_type, input)

    def isfinite(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether it is neither infinite nor NaN."""
        return self._node("isfinite", name, compute_data_type, input)

    def logical_xor(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Whether exactly one is non-zero."""
        return self._node("logical_xor", name, compute_data_type, a, b)

    def bitwise_and(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a & b`, on integers or bool."""
        return self._node("bitwise_and", name, compute_data_type, a, b)

    def bitwise_or(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a | b`, on integers or bool."""
        return self._node("bitwise_or", name, compute_data_type, a, b)

    def bitwise_xor(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a ^ b`, on integers or bool."""
        return self._node("bitwise_xor", name, compute_data_type, a, b)

    def bitwise_invert(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`~input`, on integers or bool."""
        return self._node("bitwise_invert", name, compute_data_type, input)

    def bitwise_left_shift(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a << b`. A count that is negative or too large shifts every bit out."""
        return self._node("bitwise_left_shift", name, compute_data_type, a, b)

    def bitwise_right_shift(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`a >> b`, keeping the sign. A count that is negative or too large shifts every bit out."""
        return self._node("bitwise_right_shift", name, compute_data_type, a, b)

    def gen_index(self, input: Operand, axis: int, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Each element's index along `axis`, in the shape of `input`."""
        return self._node("gen_index", name, compute_data_type, input, axis=axis)

    def exp2(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """2 to the power of `input`."""
        return self._node("exp2", name, compute_data_type, input)

    def expm1(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`exp(input) - 1`, accurate near zero."""
        return self._node("expm1", name, compute_data_type, input)

    def log1p(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`log(1 + input)`, accurate near zero."""
        return self._node("log1p", name, compute_data_type, input)

    def log2(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The logarithm to base 2."""
        return self._node("log2", name, compute_data_type, input)

    def log10(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The logarithm to base 10."""
        return self._node("log10", name, compute_data_type, input)

    def logaddexp(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`log(exp(input0) + exp(input1))`, without overflow."""
        return self._node("logaddexp", name, compute_data_type, input0, input1)

    def cbrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The real cube root."""
        return self._node("cbrt", name, compute_data_type, input)

    def hypot(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`sqrt(input0**2 + input1**2)`, without overflow."""
        return self._node("hypot", name, compute_data_type, input0, input1)

    def erfc(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`1 - erf(input)`, accurate where that is near zero."""
        return self._node("erfc", name, compute_data_type, input)

    def erfinv(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The inverse of the error function."""
        return self._node("erfinv", name, compute_data_type, input)

    def asin(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The inverse sine."""
        return self._node("asin", name, compute_data_type, input)

    def acos(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The inverse cosine."""
        return self._node("acos", name, compute_data_type, input)

    def atan(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The inverse tangent."""
        return self._node("atan", name, compute_data_type, input)

    def atan2(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The angle of the point with y = `input0` and x = `input1`."""
        return self._node("atan2", name, compute_data_type, input0, input1)

    def sinh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The hyperbolic sine."""
        return self._node("sinh", name, compute_data_type, input)

    def cosh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The hyperbolic cosine."""
        return self._node("cosh", name, compute_data_type, input)

    def asinh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The inverse hyperbolic sine."""
        return self._node("asinh", name, compute_data_type, input)

    def acosh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The inverse hyperbolic cosine."""
        return self._node("acosh", name, compute_data_type, input)

    def atanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """The inverse hyperbolic tangent."""
        return self._node("atanh", name, compute_data_type, input)

    def relu(
        self, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`max(input, 0)`. With attributes: `lower + slope * (input - lower)` below `lower`, and at most `upper`."""
        return self._node(
            "relu", name, compute_data_type, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def elu(
        self, input: Operand, elu_alpha: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`alpha * (exp(input) - 1)` below 0, else `input`."""
        return self._node("elu", name, compute_data_type, input, elu_alpha=elu_alpha)

    def softplus(
        self, input: Operand, softplus_beta: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`log(1 + exp(beta * input)) / beta`."""
        return self._node("softplus", name, compute_data_type, input, softplus_beta=softplus_beta)

    def swish(
        self, input: Operand, swish_beta: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`input * sigmoid(beta * input)`."""
        return self._node("swish", name, compute_data_type, input, swish_beta=swish_beta)

    def relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `relu` at `input`."""
        return self._node(
            "relu_backward", name, compute_data_type, loss, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def elu_backward(
        self, loss: Operand, input: Operand, elu_alpha: float | None = None, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `elu` at `input`."""
        return self._node("elu_backward", name, compute_data_type, loss, input, elu_alpha=elu_alpha)

    def softplus_backward(
        self, loss: Operand, input: Operand, softplus_beta: float | None = None, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `softplus` at `input`."""
        return self._node("softplus_backward", name, compute_data_type, loss, input, softplus_beta=softplus_beta)

    def swish_backward(
        self, loss: Operand, input: Operand, swish_beta: float | None = None, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `swish` at `input`."""
        return self._node("swish_backward", name, compute_data_type, loss, input, swish_beta=swish_beta)

    def leaky_relu(
        self, input: Operand, negative_slope: float, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`negative_slope * input` below 0, else `input`."""
        return self._node("leaky_relu", name, compute_data_type, input, negative_slope=negative_slope)

    def leaky_relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float, *, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `leaky_relu` at `input`."""
        return self._node("leaky_relu_backward", name, compute_data_type, loss, input, negative_slope=negative_slope)
