"""The frontend's pointwise methods, and `floor_mod`."""
# scripts/generate writes this file from the op table.
# fmt: off

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

from pwgraph._core.dtypes import TypeLike
from pwgraph.compat._older import with_positional_types
from pwgraph.compat._tensor import Tensor

Operand: TypeAlias = Any
"""A `Tensor`, or an array, which is then bound."""


@with_positional_types
class Methods(ABC):
    """Each method adds a node and returns its result, which is virtual until `set_output(True)`."""

    @abstractmethod
    def _op(self, method: str, name: str, compute: TypeLike, *operands: Operand, **attributes: Any) -> Tensor: ...

    def add(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a + b`. Integers wrap; on bool it is *or*."""
        return self._op("add", name, compute_data_type, a, b)

    def sub(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a - b`."""
        return self._op("sub", name, compute_data_type, a, b)

    def mul(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a * b`. Integers wrap; on bool it is *and*."""
        return self._op("mul", name, compute_data_type, a, b)

    def add_square(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a + b * b`, rounded twice."""
        return self._op("add_square", name, compute_data_type, a, b)

    def neg(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`-input`."""
        return self._op("neg", name, compute_data_type, input)

    def abs(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The magnitude."""
        return self._op("abs", name, compute_data_type, input)

    def min(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The smaller operand. A NaN gives NaN, and -0.0 is below +0.0."""
        return self._op("min", name, compute_data_type, input0, input1)

    def max(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The larger operand. A NaN gives NaN, and +0.0 is above -0.0."""
        return self._op("max", name, compute_data_type, input0, input1)

    def sqrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The square root, correctly rounded."""
        return self._op("sqrt", name, compute_data_type, input)

    def reciprocal(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`1 / input`, correctly rounded."""
        return self._op("reciprocal", name, compute_data_type, input)

    def div(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`a / b`, correctly rounded. Integers give float64, unless an integer compute type is declared."""
        return self._op("div", name, compute_data_type, a, b)

    def mod(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The remainder with the dividend's sign, as C's `fmod`. It is not `numpy.mod`."""
        return self._op("mod", name, compute_data_type, input0, input1)

    def floor_mod(
        self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """The remainder with the divisor's sign, as Python's `%`."""
        return self._op("floor_mod", name, compute_data_type, input0, input1)

    def floor(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Round toward minus infinity."""
        return self._op("floor", name, compute_data_type, input)

    def ceil(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Round toward plus infinity."""
        return self._op("ceil", name, compute_data_type, input)

    def cmp_eq(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input == comparison`."""
        return self._op("cmp_eq", name, compute_data_type, input, comparison)

    def cmp_neq(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input != comparison`."""
        return self._op("cmp_neq", name, compute_data_type, input, comparison)

    def cmp_gt(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input > comparison`."""
        return self._op("cmp_gt", name, compute_data_type, input, comparison)

    def cmp_ge(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input >= comparison`."""
        return self._op("cmp_ge", name, compute_data_type, input, comparison)

    def cmp_lt(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input < comparison`."""
        return self._op("cmp_lt", name, compute_data_type, input, comparison)

    def cmp_le(
        self, input: Operand, comparison: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input <= comparison`."""
        return self._op("cmp_le", name, compute_data_type, input, comparison)

    def logical_and(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether both are non-zero."""
        return self._op("logical_and", name, compute_data_type, a, b)

    def logical_or(self, a: Operand, b: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether either is non-zero."""
        return self._op("logical_or", name, compute_data_type, a, b)

    def logical_not(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Whether it is zero."""
        return self._op("logical_not", name, compute_data_type, input)

    def identity(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The operand, converted to the node's types."""
        return self._op("identity", name, compute_data_type, input)

    def binary_select(
        self, input0: Operand, input1: Operand, mask: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input0` where `mask` is non-zero, else `input1`."""
        return self._op("binary_select", name, compute_data_type, input0, input1, mask)

    def gen_index(self, input: Operand, axis: int, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """Each element's index along `axis`, in the shape of `input`."""
        return self._op("gen_index", name, compute_data_type, input, axis=axis)

    def exp(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """e to the power of `input`."""
        return self._op("exp", name, compute_data_type, input)

    def log(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The natural logarithm."""
        return self._op("log", name, compute_data_type, input)

    def pow(self, input0: Operand, input1: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input0 ** input1`. Integers wrap, and a negative exponent gives 0 unless the base is 1 or -1."""
        return self._op("pow", name, compute_data_type, input0, input1)

    def rsqrt(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`1 / sqrt(input)`."""
        return self._op("rsqrt", name, compute_data_type, input)

    def erf(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The error function."""
        return self._op("erf", name, compute_data_type, input)

    def sin(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The sine of an angle in radians."""
        return self._op("sin", name, compute_data_type, input)

    def cos(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The cosine of an angle in radians."""
        return self._op("cos", name, compute_data_type, input)

    def tan(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The tangent of an angle in radians."""
        return self._op("tan", name, compute_data_type, input)

    def relu(
        self, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`max(input, 0)`. With attributes: `lower + slope * (input - lower)` below `lower`, and at most `upper`."""
        return self._op(
            "relu", name, compute_data_type, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def tanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """The hyperbolic tangent."""
        return self._op("tanh", name, compute_data_type, input)

    def sigmoid(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`1 / (1 + exp(-input))`."""
        return self._op("sigmoid", name, compute_data_type, input)

    def elu(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`alpha * (exp(input) - 1)` below 0, else `input`."""
        return self._op("elu", name, compute_data_type, input)

    def gelu(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input / 2 * (1 + erf(input / sqrt(2)))`."""
        return self._op("gelu", name, compute_data_type, input)

    def softplus(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`log(1 + exp(beta * input)) / beta`."""
        return self._op("softplus", name, compute_data_type, input)

    def swish(
        self, input: Operand, swish_beta: float | None = None, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`input * sigmoid(beta * input)`."""
        return self._op("swish", name, compute_data_type, input, swish_beta=swish_beta)

    def gelu_approx_tanh(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """GELU in its tanh form."""
        return self._op("gelu_approx_tanh", name, compute_data_type, input)

    def relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `relu` at `input`."""
        return self._op(
            "relu_backward", name, compute_data_type, loss, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def tanh_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `tanh` at `input`."""
        return self._op("tanh_backward", name, compute_data_type, loss, input)

    def sigmoid_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `sigmoid` at `input`."""
        return self._op("sigmoid_backward", name, compute_data_type, loss, input)

    def elu_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `elu` at `input`."""
        return self._op("elu_backward", name, compute_data_type, loss, input)

    def gelu_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `gelu` at `input`."""
        return self._op("gelu_backward", name, compute_data_type, loss, input)

    def softplus_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `softplus` at `input`."""
        return self._op("softplus_backward", name, compute_data_type, loss, input)

    def swish_backward(
        self, loss: Operand, input: Operand, swish_beta: float | None = None, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `swish` at `input`."""
        return self._op("swish_backward", name, compute_data_type, loss, input, swish_beta=swish_beta)

    def gelu_approx_tanh_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `gelu_approx_tanh` at `input`."""
        return self._op("gelu_approx_tanh_backward", name, compute_data_type, loss, input)

    def bias(self, input: Operand, bias: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input + bias`."""
        return self._op("bias", name, compute_data_type, input, bias)

    def scale(self, input: Operand, scale: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> Tensor:
        """`input * scale`."""
        return self._op("scale", name, compute_data_type, input, scale)

    def leaky_relu(
        self, input: Operand, negative_slope: float, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`negative_slope * input` below 0, else `input`."""
        return self._op("leaky_relu", name, compute_data_type, input, negative_slope=negative_slope)

    def leaky_relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float, name: str = "", compute_data_type: TypeLike = None,
    ) -> Tensor:
        """`loss` times the derivative of `leaky_relu` at `input`."""
        return self._op("leaky_relu_backward", name, compute_data_type, loss, input, negative_slope=negative_slope)
