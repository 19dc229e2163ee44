"""A network on the server."""

from __future__ import annotations

import dataclasses
import os
import secrets
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from opserve import messages
from opserve._base_client import BaseClient
from opserve._call import Call, Encodable
from opserve._comparison import Comparison, write_workload
from opserve._interpreter import Operand, Operation, Stats, apply, check_client, encodable
from opserve._options import Options
from opserve._session import Resident
from opserve._structure import map_leaves
from opserve._tensor import as_operand, tensors_of
from opserve._values import DType, Type
from opserve.errors import InvalidArgumentError, invalid

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclasses.dataclass(frozen=True)
class Run:
    outputs: dict[str, NDArray[Any]]
    stats: messages.RunStats


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The tuned network. `report` has each product's format, the errors and the times."""

    network: Network
    report: messages.Tuning


class Network:
    """A traced function or a model. The server frees it once Python has collected this.

    `inputs` and `outputs` give names and types, with -1 for a dynamic size and the shape [-2] for
    any rank. `sources` has the line that made each value of a traced network.
    """

    def __init__(
        self,
        client: BaseClient,
        info: messages.NetworkInfo,
        structure: Any = None,
        sources: Mapping[str, str] | None = None,
    ) -> None:
        """`structure` is what calling it returns, with the outputs' names for the tensors."""
        session = client._session
        weakref.finalize(self, session.release, session.dropped_networks, info.id)
        self.client = client
        self.inputs = {tensor.name: tensor for tensor in info.inputs}
        self.outputs = {tensor.name: tensor for tensor in info.outputs}
        self.node_count = info.node_count
        self.sources = dict(sources or {})
        self._id = info.id
        names = tuple(self.outputs)
        self._structure = structure or (names[0] if len(names) == 1 else names)

    def __repr__(self) -> str:
        return f"<opserve.Network of {self.node_count} nodes, from {list(self.inputs)}>"

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs it like the function that it came from. The outputs stay on the server."""
        tensors = tensors_of(apply(NetworkCall(self.client, self), self._operands(inputs, named)))
        return map_leaves(dict(zip(self.outputs, tensors, strict=True)).get, self._structure)

    def run(self, /, *inputs: Any, **options: Unpack[Options]) -> Run:
        """Gives the outputs as arrays, by name. The inputs come in order, or as one dict."""
        call = self.client._call(options)
        response = self._run(call, self._encode(call, inputs), None, messages.DELIVERY_BY_SIZE)
        arrays = call.receive(response.outputs)
        outputs = {name: array.numpy() for name, array in zip(self.outputs, arrays, strict=True)}
        return Run(outputs, response.stats)

    def explain(
        self, /, *inputs: Any, profile: bool = False, **options: Unpack[Options]
    ) -> messages.Plan:
        """The steps that it compiles to for such inputs, and with `profile` their times."""
        call = self.client._call(options)
        request = messages.ExplainNetworkRequest(
            session_id=call.session.id,
            network_id=self._id,
            inputs=self._encode(call, inputs),
            options=call.run_options(),
            profile=profile,
        )
        return call.invoke(call.session.service.ExplainNetwork, request).plan

    def compare(
        self,
        /,
        *inputs: Any,
        rtol: float | None = None,
        atol: float | None = None,
        repro: str | os.PathLike[str] | None = None,
        **options: Unpack[Options],
    ) -> Comparison:
        """Finds the nodes where the back end or the precision departs from the reference.

        With neither `rtol` nor `atol`, each node's tolerance follows from its dtypes and its sums.
        If there is a finding, the folder `repro` gets a workload file that shows it.
        """
        call = self.client._call(options)
        is_tolerance_given = rtol is not None or atol is not None
        request = messages.CompareRequest(
            session_id=call.session.id,
            network_id=self._id,
            inputs=self._encode(call, inputs),
            options=call.run_options(),
            tolerance=messages.Tolerance(rtol=rtol, atol=atol) if is_tolerance_given else None,
            reproduce=repro is not None,
        )
        report = call.invoke(call.session.diagnosis.Compare, request)
        written = None
        if repro is not None and report.HasField("reproducer"):
            written = write_workload(call, report.reproducer, Path(repro))
        return Comparison(report, self.sources, written)

    def tune(
        self,
        samples: Iterable[Any],
        /,
        max_error: float,
        *,
        progress: Callable[[str, int, int], object] | None = None,
        **options: Unpack[Options],
    ) -> Tuning:
        """The fastest mix of precisions whose outputs are each within `max_error` of `strict`'s.

        The error is a relative L2 norm. A sample is a dict, a tuple or the only input. `progress`
        is told the stage, how much of it is done, and of how much.
        """
        if isinstance(samples, Mapping) or hasattr(samples, "shape"):
            samples = [samples]  # A batch, which the server cuts up.
        call = self.client._call(options)
        request = messages.TuneRequest(
            session_id=call.session.id,
            network_id=self._id,
            max_error=max_error,
            options=call.run_options(),
        )
        for sample in samples:
            inputs = sample if isinstance(sample, tuple) else (sample,)
            request.samples.add(inputs=self._encode(call, inputs))
        report = messages.Tuning()
        for reply in call.stream(call.session.tuning.Tune, request):
            if reply.HasField("tuning"):
                report = reply.tuning
            elif progress is not None:
                progress(reply.progress.stage, reply.progress.done, reply.progress.total)
        get = messages.GetNetworkRequest(session_id=call.session.id, network_id=report.network_id)
        info = call.invoke(call.session.service.GetNetwork, get).network
        return Tuning(Network(self.client, info, self._structure, self.sources), report)

    def export(self, path: str | os.PathLike[str], **options: Unpack[Options]) -> None:
        """Writes it as an .opserve file, whole or not at all, with the options `save` keeps."""
        call = self.client._call(options)
        request = messages.ExportNetworkRequest(
            session_id=call.session.id, network_id=self._id, options=call.run_options()
        )
        [file] = call.receive([call.invoke(call.session.tuning.ExportNetwork, request).file])
        target = Path(path).resolve()
        staged = target.with_name(f".{secrets.token_hex(8)}.writing")
        try:
            staged.write_bytes(file.buffer)
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)

    def save(self, name: str, **options: Unpack[Options]) -> int:
        """Adds it to the server's repository as a model's next version, and gives that number.

        The model keeps the `precision` and `exact` that a run would have now.
        """
        call = self.client._call(options)
        request = messages.SaveModelRequest(
            session_id=call.session.id, network_id=self._id, name=name, options=call.run_options()
        )
        return call.invoke(call.session.models.SaveModel, request).version

    def _run(
        self, call: Call, inputs: list[messages.Tensor], vmap: messages.Vmap | None, delivery: int
    ) -> messages.RunNetworkResponse:
        request = messages.RunNetworkRequest(
            session_id=call.session.id,
            network_id=self._id,
            inputs=inputs,
            options=call.run_options(vmap),
            delivery=delivery,
        )
        response = call.invoke(call.session.service.RunNetwork, request)
        call.session.note_run(response.stats)
        return response

    def _encode(self, call: Call, inputs: tuple[Any, ...]) -> list[messages.Tensor]:
        is_by_name = len(inputs) == 1 and isinstance(inputs[0], Mapping)
        operands = self._operands((), inputs[0]) if is_by_name else self._operands(inputs, {})
        check_client(self.client, operands)
        action = "be given to run, explain, compare or tune"
        return list(map(call.encode, [encodable(x, action) for x in operands], self.inputs))

    def _operands(self, in_order: tuple[Any, ...], named: Mapping[str, Any]) -> list[Operand]:
        """In the network's order, which a vmap's axes follow."""
        names = list(self.inputs)
        given = dict(zip(names, in_order, strict=False), **named)
        if given.keys() != self.inputs.keys() or len(in_order) + len(named) != len(names):
            got = f"{len(in_order)} in order and {list(named)} by name"
            raise invalid(f"the network's inputs are {names}, got {got}")
        return [as_operand(given[name], self.inputs[name].dtype) for name in names]


@dataclasses.dataclass(frozen=True)
class NetworkCall(Operation):
    client: BaseClient
    network: Network
    # The positions of the inputs over whose first axis the server is to map it.
    mapped: frozenset[int] = frozenset()

    def run(self, inputs: Sequence[Encodable]) -> tuple[list[Resident], Stats]:
        call, vmap = self.client._call(), None
        if self.mapped:
            vmap = messages.Vmap(out_axes=[0] * len(self.network.outputs))
            vmap.in_axes.extend([0 if i in self.mapped else None for i in range(len(inputs))])
        encoded = list(map(call.encode, inputs, self.network.inputs))
        response = self.network._run(call, encoded, vmap, messages.DELIVERY_RESIDENT)
        return call.adopt(response.outputs), response.stats

    def output_types(self, inputs: Sequence[Operand]) -> list[Type] | None:
        """None if only a run can tell them."""
        call = self.client._call()
        request = messages.ExplainNetworkRequest(
            session_id=call.session.id, network_id=self.network._id, options=call.run_options()
        )
        for name, x in zip(self.network.inputs, inputs, strict=True):
            request.inputs.add(name=name, dtype=x.dtype, shape=x.shape)
        try:
            plan = call.invoke(call.session.service.ExplainNetwork, request).plan
        except InvalidArgumentError as error:
            if error.reason == "INVALID_REQUEST":
                return None
            raise
        return [(DType(y.dtype), tuple(y.shape)) for y in plan.outputs]


def create(
    call: Call, network: messages.Network, calls: Iterable[messages.NetworkCall] = ()
) -> messages.NetworkInfo:
    request = messages.CreateNetworkRequest(
        session_id=call.session.id, network=network, calls=calls
    )
    return call.invoke(call.session.service.CreateNetwork, request).network
