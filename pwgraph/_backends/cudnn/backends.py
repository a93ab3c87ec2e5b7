"""`cudnn-raw` runs whatever cuDNN builds; `cudnn` runs only what the probe has seen keep the contract."""

from typing import NamedTuple

from pwgraph._backends.cudnn import contract, findings, installation, trials
from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.installation import INSTALL_LIBCUDNN, Execute, Installation, dotted
from pwgraph._backends.cudnn.launch import launcher
from pwgraph._backends.cudnn.layout import arrange
from pwgraph._backends.cudnn.lowering import Part, check_vocabulary, lower
from pwgraph._backends.cudnn.trials import Trial, Verdict
from pwgraph._backends.protocol import Backend, Launch, Outline
from pwgraph._dtypes import FLOAT16S, DataType
from pwgraph._kernels.job import Job
from pwgraph._modes import RECORDS, PointwiseMode
from pwgraph._program import Form, Index, InputType, Node, Number, Program, Step, TensorSpec
from pwgraph._program import lower as to_typed

FIRST_WITH_FLOOR_MOD = 92700
_EVERYDAY_TYPES = FLOAT16S | {DataType.FLOAT32, DataType.BOOL}


class _Miss(Refusal):
    """cuDNN runs it, but not as the contract demands."""


class _Way(NamedTuple):
    """How a job is to be built."""

    composite: bool = False
    engine: int | None = None
    notes: tuple[str, ...] = ()


class RawCudnnBackend(Backend):
    name = "cudnn-raw"
    on_gpu = True
    measured = True
    only_by_name: str | None = "it keeps cuDNN's own numerics, so it runs only when asked for by name"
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

    def why_not(self, job: Job) -> str | None:
        try:
            self._build(job)
        except Refusal as refusal:
            return str(refusal)
        return None

    def why_not_mode(self, mode: PointwiseMode | None, data_type: DataType | None) -> str | None:
        if mode is None and data_type is None:
            return None
        try:
            self._answer(_job_for(mode, data_type))
        except Refusal as refusal:
            return str(refusal)
        return None

    def misses_contract(self, mode: PointwiseMode, data_type: DataType) -> str | None:
        try:
            job = _job_for(mode, data_type)
            self._as_it_is(job)
            self._passed(job, composite=False)
        except Refusal as refusal:
            return str(refusal) if isinstance(refusal, _Miss) else None
        return None

    def writes_in_place(self, job: Job) -> bool:
        return len(job.outputs) == 1  # cuDNN may store one output before it loads what another needs

    def outline(self, job: Job) -> Outline:
        way, parts, _ = self._build(job)
        routes = dict.fromkeys(f"built through {_found().route(part.blueprint)}" for part in parts)
        count = sum(len(part.offsets) for part in parts)
        launches = [] if count == 1 else [f"{count} launches"]
        return Outline("\n\n".join(str(part.blueprint) for part in parts) or None, (*way.notes, *routes, *launches))

    def plan(self, job: Job) -> Launch:
        _, parts, executes = self._build(job)
        return launcher(parts, executes)

    def _way(self, job: Job) -> _Way:
        lower(job)
        if _floor_mods(job):
            self._check_native_floor_mod()
        return _Way(notes=("cuDNN's own numerics, outside the contract",))

    def _build(self, job: Job) -> tuple[_Way, list[Part], list[Execute]]:
        way = self._way(job)
        parts = lower(job, way.composite)
        try:
            return way, parts, [_found().build(part.blueprint, job.device, way.engine)[1] for part in parts]
        except Refusal as refusal:
            raise Refusal(f"cuDNN builds no plan for it: {refusal}") from None

    def _check_native_floor_mod(self) -> None:
        version = _found().version
        if version < FIRST_WITH_FLOOR_MOD:
            raise Refusal(f"cuDNN {dotted(version)} has no FLOOR_MOD, which first ships in 9.27")

    def _ran(self, job: Job, trial: Trial, subject: str) -> Verdict:
        verdict = findings.verdict(_found(), trial, job.device)
        if verdict.refused:
            raise Refusal(f"cuDNN refuses {subject}: {verdict.refused}")
        return verdict

    def _passed(self, job: Job, composite: bool) -> int | None:
        """The engine that passed every trial that the job demands."""
        contract.check_untriable(job)
        engine = None
        for subject, trial in contract.demands(job, composite):
            verdict = self._ran(job, trial, subject)
            if verdict.missed:
                raise _Miss(f"cuDNN misses the contract in {subject}: {verdict.missed}")
            engine = verdict.engine
        return engine

    def _as_it_is(self, job: Job) -> None:
        """Raises `Refusal` unless cuDNN runs a job of the probe's node for node."""
        RawCudnnBackend._way(self, job)
        self._ran(job, Trial.of(job.program), f"{job.label(0)} on {job.program.values[0].data_type}")

    def _answer(self, job: Job) -> None:
        """Raises `Refusal` unless this backend runs a job of the probe's."""
        self._as_it_is(job)


class CudnnBackend(RawCudnnBackend):
    name = "cudnn"
    only_by_name = None
    oldest = 92600

    def why_not_by_default(self, job: Job) -> str | None:
        """All that can be said without loading cuDNN comes first."""
        if not job.fixed_shapes:
            return "cuDNN builds anew for each shape, and this graph's shapes are not fixed"
        try:
            _check_plain(job)
            if _floor_mods(job) and self.unavailable() is None and (why := self._why_composite(job)):
                return f"{why}. The RawKernel is faster than the exact composite, which backend='cudnn' runs"
        except Refusal as refusal:
            return str(refusal)
        return None

    def _answer(self, job: Job) -> None:
        self._way(job)

    def _way(self, job: Job) -> _Way:
        if not lower(job):
            return _Way()
        why = self._why_composite(job) if _floor_mods(job) else None
        if why:
            lower(job, composite=True)
            return _Way(True, self._passed(job, True), (f"FLOOR_MOD is the exact composite of MOD, as {why}",))
        notes = ("FLOOR_MOD is CUDNN_POINTWISE_FLOOR_MOD",) if _floor_mods(job) else ()
        return _Way(False, self._passed(job, False), notes)

    def _why_composite(self, job: Job) -> str | None:
        try:
            self._check_native_floor_mod()
            for step in _floor_mods(job):
                for element in dict.fromkeys(
                    [DataType.FLOAT32 if step.compute in FLOAT16S else step.compute, step.compute]
                ):
                    verdict = self._ran(job, Trial.of(trials.in_type(step, element)), "its own FLOOR_MOD on this GPU")
                    if verdict.missed:
                        return f"cuDNN's own FLOOR_MOD misses the contract: {verdict.missed}"
        except Refusal as refusal:
            return str(refusal)
        return None


def _found() -> Installation:
    found = installation.find()
    if isinstance(found, str):
        raise Refusal(found)
    return found


def _floor_mods(job: Job) -> list[Step]:
    return [x for x in job.program.values if isinstance(x, Step) and x.mode is PointwiseMode.FLOOR_MOD]


def _check_plain(job: Job) -> None:
    """Raises `Refusal` unless every node is an exact mode and one cuDNN op, on the types that its engines take."""
    check_vocabulary(job)
    nodes = 0
    for index, value in enumerate(job.program.values):
        nodes += isinstance(value, Step | Index)
        if isinstance(value, Step) and not RECORDS[value.mode].exact:
            raise Refusal(f"{value.mode} is approximate, so cuDNN's bits would differ ({job.label(index)})")
        for element in (value.data_type, value.compute) if isinstance(value, Step) else (value.data_type,):
            if element not in _EVERYDAY_TYPES:
                raise Refusal(f"cuDNN computes in float32, and {job.label(index)} needs {element}")
    parts = lower(job)
    if not parts:
        raise Refusal("the outputs are empty")
    if len(parts[0].offsets) > 1:
        raise Refusal(f"this layout would take cuDNN {len(parts[0].offsets)} launches")
    _, rows, columns = arrange(job)[0].dims
    if rows > 1 and columns == 1:
        raise Refusal("an array has a step along the innermost axis, which cuDNN takes only as rows of one element")
    if len(parts[0].blueprint.ops) > nodes:
        raise Refusal("a node converts between types in a way that takes cuDNN more than one op")


def _job_for(mode: PointwiseMode | None, data_type: DataType | None) -> Job:
    """The job that stands for a question of the probe's. A mask is bool."""
    mode, element = mode or PointwiseMode.IDENTITY, data_type or DataType.FLOAT32
    ports = RECORDS[mode].ports
    index = mode is PointwiseMode.GEN_INDEX
    result = TensorSpec("y", data_type=element if index else None)
    node = Node(mode, tuple(range(len(ports))), (("axis", Number.of(2)),) if index else (), result=result)
    program = Program(tuple(TensorSpec(port) for port in ports), (node,), (len(ports),))
    inputs = tuple(InputType(Form.ARRAY, DataType.BOOL if port == "mask" else element) for port in ports)
    job = trials.job_of(to_typed(program, inputs).typed, _found().current_device())
    return job._replace(label=lambda _: RECORDS[mode].function)
