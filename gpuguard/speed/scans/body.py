"""The loop around a scan's recorded steps: which row of which array each step reads and writes."""

import sys
from timeit import default_timer
from typing import Any, Callable, List, Tuple

import numpy

from ...graph import walk
from ...support import Apply, GpuArray, Op
from ...support.patches import Changes
from . import taping
from .recorder import Recording


class Body:
    """Follows `Scan.execute`. Its `arguments` are the node's inputs, and its `arrays` the sequences and the outputs."""

    def __init__(self, node: Apply) -> None:
        op: Op = node.op
        self.node, self.op, self.context = node, op, node.outputs[0].type.context
        self._stored = op.n_outs + op.n_nit_sot  # the outputs that have a row for each step; shared variables follow
        self._first_fixed = op.nit_sot_arg_offset + op.n_nit_sot
        fixed = range(self._first_fixed, len(node.inputs))
        self._on_gpu = [at for at in fixed if walk.is_gpu_type(node.inputs[at].type)]
        self._on_host = [at for at in fixed if at not in self._on_gpu]

        def rows(taps: Any, first: int = 0) -> List[Tuple[int, int]]:
            return [(op.n_seqs + at, int(tap - op.mintaps[at])) for at, own in enumerate(taps, first) for tap in own]

        # For each input and output of a step: its place among the arrays, and its row at step 0.
        shared = [(op.n_seqs + self._stored + at, 0) for at in range(op.n_shared_outs)]
        self._reads = [(at, 0) for at in range(op.n_seqs)] + rows(op.tap_array) + shared
        writes = rows(op.mit_mot_out_slices) + rows([[0]] * (self._stored - op.n_mit_mot), op.n_mit_mot) + shared
        updates = [read for read, spec in zip(self._reads, op.fn.maker.inputs) if spec.update is not None]
        self._writes = [each for each in writes if each not in updates] + updates
        # How many rows each sequence and each output with several writes needs, beyond one for each step.
        self._spare_rows = [
            max(row for place, row in self._reads + writes if place == at) for at in range(op.n_seqs + op.n_mit_mot)
        ]

    def key(self, arguments: List[Any]) -> Any:
        """Return all that the launches of a step depend on. The number of steps is no part of it."""
        op = self.op
        return (
            tuple([each.shape[1:] for each in arguments[1 : op.shared_arg_offset]]),
            tuple([each.shape for each in arguments[op.shared_arg_offset : op.nit_sot_arg_offset]]),
            tuple([arguments[at].shape for at in self._on_gpu + self._on_host]),
            tuple([arguments[at].tobytes() for at in self._on_host]),
        )

    def is_regular(self, arguments: List[Any]) -> bool:
        """Tell whether each array has the rows that the steps need. If not, Theano has the error."""
        op, steps = self.op, int(arguments[0])
        lengths = [each.shape[0] for each in arguments[1 : op.shared_arg_offset]]
        if any(length < steps + spare for length, spare in zip(lengths, self._spare_rows)):
            return False
        return all(each > 0 for each in lengths + arguments[op.nit_sot_arg_offset : self._first_fixed])

    def shortened(self, arguments: List[Any], steps: int) -> List[Any]:
        """Return the arguments for the first few steps, with copies of those that a run may overwrite."""
        op, short = self.op, list(arguments)
        short[0] = numpy.array(steps, arguments[0].dtype)
        for at in range(op.seqs_arg_offset, op.shared_arg_offset):
            last_row = max(row for place, row in self._reads + self._writes if place == at - 1)
            short[at] = arguments[at][: steps + last_row].copy()
        for at in range(op.nit_sot_arg_offset, self._first_fixed):
            short[at] = numpy.array(min(steps, arguments[at]), arguments[at].dtype)
        return short

    def run_and_time(self, perform: Callable[..., None], arguments: List[Any]) -> Tuple[List[GpuArray], float]:
        """Run Theano's own loop. Return its outputs, and the least time that the host spent on a step."""
        machine, starts = self.op.fn.fn, []

        def step() -> None:
            starts.append(default_timer())
            machine()

        vars(step)["need_update_inputs"] = machine.need_update_inputs
        cells: List[List[Any]] = [[None] for _ in self.node.outputs]
        with Changes() as changes:
            changes.set(self.op.fn, "fn", step)
            perform(self.node, arguments, cells)
        return [cell[0] for cell in cells], float(min(numpy.diff(starts)))

    def record(self, arguments: List[Any]) -> Tuple[Recording, List[Any]]:
        """Return a recording, and the shape of a row of each output that has no initial state."""
        op = self.op
        rows = [arguments[place + 1][0] for place, _ in self._reads[: len(self._reads) - op.n_shared_outs]]
        examples = rows + arguments[op.shared_arg_offset : op.nit_sot_arg_offset] + arguments[self._first_fixed :]
        tape = taping.Tape(op, examples, [row for _, row in self._reads], [row for _, row in self._writes])
        recording = tape.record(self.context)
        shapes = {place - op.n_seqs: shape for (place, _), shape in zip(self._writes, tape.output_shapes)}
        return recording, [shapes[at] for at in range(op.n_outs, self._stored)]

    def replay(self, recording: Recording, row_shapes: List[Any], arguments: List[Any]) -> List[GpuArray]:
        """Run all the steps, and return the outputs."""
        op, steps = self.op, int(arguments[0])
        in_place = getattr(op, "destroy_map", None) or ()
        states = arguments[op.seqs_arg_offset : op.shared_arg_offset]
        outputs = [each if at in in_place else each.copy() for at, each in enumerate(states)]
        for length, shape, output in zip(
            arguments[op.nit_sot_arg_offset :], row_shapes, self.node.outputs[op.n_outs :]
        ):
            outputs.append(
                sys.modules["pygpu"].empty((int(length),) + shape, output.type.typecode, context=self.context)
            )
        outputs += [each.copy() for each in arguments[op.shared_arg_offset : op.nit_sot_arg_offset]]
        arrays = arguments[1 : op.seqs_arg_offset] + outputs
        moving = [arrays[place] for place, _ in self._reads + self._writes] * taping.STEPS
        recording.replay([arguments[at] for at in self._on_gpu] + moving, steps)
        for at in range(op.n_mit_mot, self._stored):
            _put_in_order(outputs[at], steps - int(op.mintaps[at]))
        return outputs


def _put_in_order(store: GpuArray, written: int) -> None:
    """Turn a circular buffer so that its oldest row is first, or clear the rows that no step has reached."""
    oldest = written % len(store)
    if written < len(store):
        store[written:] = 0
    elif oldest:
        whole = store.copy()
        store[:-oldest], store[-oldest:] = whole[oldest:], whole[:oldest]
