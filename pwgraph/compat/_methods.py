"""The frontend's pointwise methods, and `floor_mod`."""
# scripts/generate writes this file from the op table.
# fmt: off

from pwgraph._core.dtypes import TypeLike
from pwgraph._graph.methods import CommonMethods, Operand, T
from pwgraph.compat._older import with_positional_types


@with_positional_types
class Methods(CommonMethods[T]):
    """Each method adds a node and returns its result, which is virtual until `set_output(True)`."""

    def gen_index(self, input: Operand, axis: int, name: str = "", compute_data_type: TypeLike = None) -> T:
        """Each element's index along `axis`, in the shape of `input`."""
        return self._node("gen_index", name, compute_data_type, input, axis=axis)

    def relu(
        self, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`max(input, 0)`. With attributes: `lower + slope * (input - lower)` below `lower`, and at most `upper`."""
        return self._node(
            "relu", name, compute_data_type, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def elu(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`alpha * (exp(input) - 1)` below 0, else `input`."""
        return self._node("elu", name, compute_data_type, input)

    def softplus(self, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`log(1 + exp(beta * input)) / beta`."""
        return self._node("softplus", name, compute_data_type, input)

    def swish(
        self, input: Operand, swish_beta: float | None = None, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`input * sigmoid(beta * input)`."""
        return self._node("swish", name, compute_data_type, input, swish_beta=swish_beta)

    def relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float | None = None, lower_clip: float | None = None,
        upper_clip: float | None = None, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `relu` at `input`."""
        return self._node(
            "relu_backward", name, compute_data_type, loss, input, negative_slope=negative_slope, lower_clip=lower_clip,
            upper_clip=upper_clip,
        )

    def elu_backward(self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None) -> T:
        """`loss` times the derivative of `elu` at `input`."""
        return self._node("elu_backward", name, compute_data_type, loss, input)

    def softplus_backward(
        self, loss: Operand, input: Operand, *, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `softplus` at `input`."""
        return self._node("softplus_backward", name, compute_data_type, loss, input)

    def swish_backward(
        self, loss: Operand, input: Operand, swish_beta: float | None = None, name: str = "",
        compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `swish` at `input`."""
        return self._node("swish_backward", name, compute_data_type, loss, input, swish_beta=swish_beta)

    def leaky_relu(
        self, input: Operand, negative_slope: float, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`negative_slope * input` below 0, else `input`."""
        return self._node("leaky_relu", name, compute_data_type, input, negative_slope=negative_slope)

    def leaky_relu_backward(
        self, loss: Operand, input: Operand, negative_slope: float, name: str = "", compute_data_type: TypeLike = None,
    ) -> T:
        """`loss` times the derivative of `leaky_relu` at `input`."""
        return self._node("leaky_relu_backward", name, compute_data_type, loss, input, negative_slope=negative_slope)
