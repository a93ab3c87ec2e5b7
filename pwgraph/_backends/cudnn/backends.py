"""`cudnn-raw` runs whatever cuDNN builds; `cudnn` runs only what the probe has seen keep the contract."""

from collections.abc import Callable
from typing import NamedTuple

from pwgraph._backends.cudnn import contract, findings, installation, trials
from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.installation import INSTALL_LIBCUDNN, Execute, Installation, dotted
from pwgraph._backends.cudnn.launch import launcher
from pwgraph._backends.cudnn.layout import arrange
from pwgraph._backends.cudnn.lowering import NO_REDUCTIONS, Part, check_vocabulary, lower, stored_dtypes
from pwgraph._backends.cudnn.trials import Trial, Verdict
from pwgraph._backends.protocol import Backend, Launch, Outline
from pwgraph._codegen.kernel import Kernel
from pwgraph._core.dtypes import FLOAT16S, DataType
from pwgraph._ir import Builder, Node, Origin, ValueType
from pwgraph._ir.promotion import GRAPH_PROMOTION
from pwgraph._ops import OPS, PointwiseMode, ops

FIRST_WITH_FLOOR_MOD = 92700
_EVERYDAY_TYPES = FLOAT16S | {DataType.FLOAT32, DataType.BOOL}


class _Miss(Refusal):
    """cuDNN runs it, but not as the contract demands."""


class _BuildOptions(NamedTuple):
    """How a kernel is to be built."""

    composite: bool = False
    engine: int | None = None
    notes: tuple[str, ...] = ()


class RawCudnnBackend(Backend):
    """Runs whatever cuDNN builds, with cuDNN's own numerics."""

    name = "cudnn-raw"
    on_gpu = True
    measured = True
    only_by_name: str | None = "it keeps cuDNN's own numerics, so it runs only when asked for by name"
    why_no_reductions = NO_REDUCTIONS
    oldest = 90000

    def unavailable(self) -> str | None:
        found = installation.find()
        if isinstance(found, str):
            return found
        if found.version < self.oldest:
            needed = dotted(self.oldest).removesuffix(".0")
            return (
                f"it needs cuDNN {needed} or later, and {dotted(found.version)} is loaded. "
                f"Upgrade {INSTALL_LIBCUDNN}, or torch if that pins it"
            )
        return found.why_no_handle()

    def versions(self) -> dict[str, str]:
        found = installation.find()
        return {} if isinstance(found, str) or found.why_no_handle() else found.versions(found.current_device())

    def why_not(self, kernel: Kernel) -> str | None:
        return _refusal(lambda: self._build(kernel))

    def why_not_mode(self, mode: PointwiseMode | None, dtype: DataType | None) -> str | None:
        return _refusal(lambda: self._check_supported(_kernel_for(mode, dtype))) if mode or dtype else None

    def misses_contract(self, mode: PointwiseMode, dtype: DataType) -> str | None:
        try:
            kernel = _kernel_for(mode, dtype)
            RawCudnnBackend._check_supported(self, kernel)
            self._check_conformance(kernel, composite=False)
        except Refusal as refusal:
            return str(refusal) if isinstance(refusal, _Miss) else None
        return None

    def writes_in_place(self, kernel: Kernel) -> bool:
        return len(kernel.outputs) == 1  # cuDNN may store one output before it loads what another needs

    def outline(self, kernel: Kernel) -> Outline:
        options, parts, _ = self._build(kernel)
        routes = dict.fromkeys(f"built through {_found().route(part.blueprint)}" for part in parts)
        count = sum(len(part.offsets) for part in parts)
        launches = [] if count == 1 else [f"{count} launches"]
        return Outline("\n\n".join(str(part.blueprint) for part in parts) or None, (*options.notes, *routes, *launches))

    def plan(self, kernel: Kernel) -> Launch:
        _, parts, executes = self._build(kernel)
        return launcher(parts, executes)

    def _options(self, kernel: Kernel) -> _BuildOptions:
        lower(kernel)
        if _floor_mods(kernel):
            self._check_native_floor_mod()
        return _BuildOptions(notes=("cuDNN's own numerics, outside the contract",))

    def _build(self, kernel: Kernel) -> tuple[_BuildOptions, list[Part], list[Execute]]:
        options = self._options(kernel)
        parts = lower(kernel, options.composite)
        try:
            return options, parts, [_found().build(part.blueprint, kernel.device, options.engine)[1] for part in parts]
        except Refusal as refusal:
            raise Refusal(f"cuDNN builds no plan for it: {refusal}") from None

    def _check_native_floor_mod(self) -> None:
        version = _found().version
        if version < FIRST_WITH_FLOOR_MOD:
            raise Refusal(f"cuDNN {dotted(version)} has no FLOOR_MOD, which first ships in 9.27")

    def _run_trial(self, kernel: Kernel, trial: Trial, subject: str) -> Verdict:
        verdict = findings.verdict(_found(), trial, kernel.device)
        if verdict.refused:
            raise Refusal(f"cuDNN refuses {subject}: {verdict.refused}")
        return verdict

    def _check_conformance(self, kernel: Kernel, composite: bool) -> int | None:
        """Return the engine that passed every trial that the kernel demands."""
        contract.check_untriable(kernel)
        engine = None
        for subject, trial in contract.requirements(kernel, composite):
            verdict = self._run_trial(kernel, trial, subject)
            if verdict.missed:
                raise _Miss(f"cuDNN misses the contract in {subject}: {verdict.missed}")
            engine = verdict.engine
        return engine

    def _check_supported(self, kernel: Kernel) -> None:
        """Raise `Refusal` unless this backend runs a kernel of the probe's. The raw one runs it node for node."""
        RawCudnnBackend._options(self, kernel)
        ir = kernel.ir
        dtype = ir.nodes[-1 if kernel.indices else 0].dtype
        self._run_trial(kernel, Trial.of(ir), f"{ir.label(ir.outputs[0])} on {dtype}")


class CudnnBackend(RawCudnnBackend):
    """Runs a kernel on cuDNN only once its trials have kept the contract."""

    name = "cudnn"
    only_by_name = None
    oldest = 92600

    def why_not_by_default(self, kernel: Kernel) -> str | None:
        """Say why `auto` passes cuDNN over. All that can be said without loading it comes first."""
        if not kernel.fixed_shapes:
            return "cuDNN builds anew for each shape, and this graph's shapes are not fixed"
        reason = _refusal(lambda: _check_plain(kernel))
        if not reason and _floor_mods(kernel) and self.unavailable() is None and (why := self._why_composite(kernel)):
            return f"{why}. The RawKernel is faster than the exact composite, which backend='cudnn' runs"
        return reason

    def outline(self, kernel: Kernel) -> Outline:
        source, notes = super().outline(kernel)
        if modes := dict.fromkeys(node.op.name for node in kernel.ir.nodes if node.is_approximate):
            notes += (f"the last bits of {', '.join(modes)} are cuDNN's, and differ from those of cpu and cupy",)
        return Outline(source, notes)

    def _check_supported(self, kernel: Kernel) -> None:
        self._options(kernel)

    def _options(self, kernel: Kernel) -> _BuildOptions:
        if not lower(kernel):
            return _BuildOptions()
        if not _floor_mods(kernel):
            return _BuildOptions(False, self._check_conformance(kernel, False))
        why = self._why_composite(kernel)
        if why:
            lower(kernel, composite=True)
        note = f"FLOOR_MOD is the exact composite of MOD, as {why}" if why else "FLOOR_MOD is CUDNN_POINTWISE_FLOOR_MOD"
        return _BuildOptions(bool(why), self._check_conformance(kernel, bool(why)), (note,))

    def _why_composite(self, kernel: Kernel) -> str | None:
        try:
            self._check_native_floor_mod()
            for node in _floor_mods(kernel):
                for dtype in dict.fromkeys([DataType.FLOAT32 if node.dtype in FLOAT16S else node.dtype, node.dtype]):
                    trial = Trial.of(trials.alone(node, dtype))
                    if missed := self._run_trial(kernel, trial, "its own FLOOR_MOD on this GPU").missed:
                        return f"cuDNN's own FLOOR_MOD misses the contract: {missed}"
        except Refusal as refusal:
            return str(refusal)
        return None


def _refusal(attempt: Callable[[], object]) -> str | None:
    """Return the reason of the `Refusal` that a call raises, if it raises one."""
    try:
        attempt()
    except Refusal as refusal:
        return str(refusal)
    return None


def _found() -> Installation:
    found = installation.find()
    if isinstance(found, str):
        raise Refusal(found)
    return found


def _floor_mods(kernel: Kernel) -> list[Node]:
    return [node for node in kernel.ir.nodes if node.op is ops.FLOOR_MOD]


def _check_plain(kernel: Kernel) -> None:
    """Raise `Refusal` unless every node is an exact mode and one cuDNN op, on the dtypes that its engines take."""
    ir = kernel.ir
    check_vocabulary(ir)
    for index, dtype in stored_dtypes(ir):
        if not ir.nodes[index].op.exact:
            raise Refusal(f"{ir.nodes[index].op} is approximate, so cuDNN's bits would differ ({ir.label(index)})")
        if dtype not in _EVERYDAY_TYPES:
            raise Refusal(f"cuDNN computes in float32, and {ir.label(index)} needs {dtype}")
    parts = lower(kernel)
    if not parts:
        raise Refusal("the outputs are empty")
    if len(parts[0].offsets) > 1:
        raise Refusal(f"this layout would take cuDNN {len(parts[0].offsets)} launches")
    _, rows, columns = arrange(kernel)[0].dims
    if rows > 1 and columns == 1:
        raise Refusal("an array has a step along the innermost axis, which cuDNN takes only as rows of one element")
    if len(parts[0].blueprint.ops) > sum(node.op.is_mode for node in ir.nodes):
        raise Refusal("a node converts between types in a way that takes cuDNN more than one op")


def _kernel_for(mode: PointwiseMode | None, dtype: DataType | None) -> Kernel:
    """Return the kernel that stands for a question of the probe's. A mask is bool."""
    op, dtype, builder = OPS[mode or PointwiseMode.IDENTITY], dtype or DataType.FLOAT32, Builder()
    inputs: list[int] = []
    if op is ops.GEN_INDEX:
        counter = builder.add(Node(op, (), DataType.INT64, trials.LAST_AXIS))
        output = builder.cast(counter, dtype, Origin(op.function))
    else:
        inputs = [builder.input(ValueType(DataType.BOOL if port == "mask" else dtype), port) for port in op.ports]
        compute = GRAPH_PROMOTION.common_dtype(op, op.type_rule(()), [ValueType(dtype)])
        output = builder.apply(op, inputs, compute, origin=Origin(op.function))
    return trials.kernel_of(builder.finish(inputs, [output]), _found().current_device())
