"""The frontend's tensor: a set of declarations, which `validate` completes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from pwgraph._core.dtypes import TypeLike
from pwgraph._core.errors import GraphError
from pwgraph._graph.checks import checked_dim, checked_name, checked_stride, checked_uid
from pwgraph.compat import _enums
from pwgraph.compat._enums import as_cudnn_type, tensor_reordering
from pwgraph.compat._errors import cudnnGraphNotSupportedError
from pwgraph.compat._older import renamed


class Registry:
    """A graph's tensors by uid, and whether they may still change."""

    def __init__(self) -> None:
        self.by_uid: dict[int, Tensor] = {}
        self.in_order: dict[Tensor, None] = {}
        self.frozen = False
        self._next_uid = 1

    def check_open(self, action: str) -> None:
        if self.frozen:
            raise RuntimeError(f"cannot {action} after validate(): the graph is frozen. Build a new one.")

    def named(self, name: object) -> Tensor | None:
        found = [tensor for tensor in self.in_order if tensor.name == name]
        if len(found) > 1:
            raise GraphError(f"several tensors are named {name!r}. Refer to one by tensor or uid.")
        return found[0] if found else None

    def add(self, tensor: Tensor, uid: int | None = None) -> None:
        """Enter a tensor under a uid, or move it there. One whose uid was not chosen by the user moves aside."""
        holder = None if uid is None else self.by_uid.get(uid)
        if holder is not None and holder is not tensor and holder.uid_assigned:
            raise GraphError(f"the uid {uid} is already given to {holder.name!r}. Give each tensor its own.")
        if self.by_uid.get(tensor.uid) is tensor:
            del self.by_uid[tensor.uid]
        while self._next_uid in self.by_uid:
            self._next_uid += 1
        tensor.uid, tensor.uid_assigned = self._next_uid if uid is None else uid, uid is not None
        self.by_uid[tensor.uid], self.in_order[tensor] = tensor, None
        if holder is not None and holder is not tensor:
            self.add(holder)


class Tensor:
    """An input of a `pygraph`, or an op's result. Each setter returns the tensor.

    A result has no dims, strides or type until they are set, or `validate` infers them.
    """

    def __init__(self, registry: Registry, name: str, is_virtual: bool = False) -> None:
        self._registry = registry
        self.name = checked_name(name, "a tensor")
        self.dim: list[int] = []
        self.stride: list[int] = []
        self.data_type = _enums.data_type.NOT_SET
        self.is_virtual = is_virtual
        self.is_pass_by_value = False
        self.pass_by_value: int | float | None = None
        self.uid = 0
        self.uid_assigned = False
        self._compute = _enums.data_type.NOT_SET  # The op that writes it computes in this type.

    def set_output(self, value: bool) -> Self:
        """Make a result an output: the opposite of virtual."""
        return self._set(is_virtual=not value)

    def set_is_virtual(self, value: bool) -> Self:
        """Make a result virtual, which is the opposite of `set_output`."""
        return self._set(is_virtual=bool(value))

    @renamed("data_type", "dtype")
    def set_data_type(self, dtype: TypeLike) -> Self:
        """Set the dtype, as a `data_type` or as torch's or NumPy's."""
        return self._set(data_type=as_cudnn_type(dtype))

    def set_dim(self, dim: Iterable[int]) -> Self:
        """Set the shape."""
        sizes = checked_dim(dim, repr(self.name))
        if sizes is None or None in sizes:
            raise GraphError(f"dim of {self.name!r}: expected a list of sizes, got {dim!r}.")
        return self._set(dim=list(sizes))

    def set_stride(self, stride: Iterable[int]) -> Self:
        """Set the strides, in elements."""
        return self._set(stride=list(checked_stride(stride, repr(self.name)) or ()))

    def set_name(self, name: str) -> Self:
        """Set the name. Several tensors may share one, which then is no key for a variant pack."""
        return self._set(name=checked_name(name, "a tensor"))

    def set_uid(self, uid: int) -> Self:
        """Set the number by which a variant pack can refer to it."""
        self._registry.check_open("change a tensor")
        self._registry.add(self, checked_uid(uid, repr(self.name)))
        return self

    def set_is_pass_by_value(self, value: bool) -> Self:
        """Declare that its one element is given in host memory."""
        return self._set(is_pass_by_value=bool(value))

    def set_alignment(self, value: int) -> Self:
        """Do nothing: each buffer's own alignment is used."""
        return self._set()

    def set_alignment_value(self, value: int) -> Self:
        """Do nothing: no pointwise op reads this value."""
        return self._set()

    def set_reordering_type(self, reordering_type: tensor_reordering | None) -> Self:
        """Refuse any reordering but `NONE`."""
        if reordering_type not in (None, tensor_reordering.NONE):
            raise cudnnGraphNotSupportedError(f"{self.name!r} is reordered as {reordering_type}, which cannot be run.")
        return self._set()

    def set_ragged_offset(self, ragged_offset: Tensor | None) -> Self:
        """Refuse a ragged offset: such tensors cannot be run."""
        if ragged_offset is not None:
            raise cudnnGraphNotSupportedError(f"{self.name!r} has a ragged offset, which no pointwise op takes.")
        return self._set()

    def set_ragged_offset_multiplier(self, multiplier: int) -> Self:
        """Do nothing, as no tensor is ragged."""
        return self._set()

    def get_dim(self) -> list[int]:
        """Return the shape."""
        return list(self.dim)

    def get_stride(self) -> list[int]:
        """Return the strides, in elements."""
        return list(self.stride)

    def get_data_type(self) -> _enums.data_type:
        """Return the dtype."""
        return self.data_type

    def get_name(self) -> str:
        """Return the name. A result's is `<node>::OUT_0` unless it is set."""
        return self.name

    def get_uid(self) -> int:
        """Return the uid. They count from 1, in order of creation, unless they are set."""
        return self.uid

    def get_is_virtual(self) -> bool:
        """Return whether it is a result that is not an output."""
        return self.is_virtual

    def get_is_pass_by_value(self) -> bool:
        """Return whether it is given in host memory."""
        return self.is_pass_by_value

    def get_reordering_type(self) -> tensor_reordering:
        """Return `NONE`, the only reordering that can be run."""
        return tensor_reordering.NONE

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r}: uid {self.uid}, {self.data_type.name}, dim {self.dim}, stride {self.stride}>"

    def _set(self, **changes: Any) -> Self:
        self._registry.check_open("change a tensor")
        vars(self).update(changes)
        return self
