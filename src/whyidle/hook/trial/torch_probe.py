"""PyTorch's steps and numbers: what is read, and what goes in and out of models and optimizers."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections import defaultdict
from typing import Any

from .. import journal, protocol
from ..patching import Function, wrap
from ..torch_models import Depth, around_models, first_weight, is_in_model
from . import seeds, values
from .steps import Steps

_READS = ("item", "tolist", "cpu", "to", "__float__", "__int__")
_HOST_READS = ("numpy", "__array__")
_STEPS_WITH_INPUTS = 3  # a later input may come from a model that has drifted
_MAX_LATE, _MAX_LEAVES = 5000, 8


def patch(torch: Any, steps: Steps) -> None:
    probe = _Probe(torch, steps)
    around_models(torch, Depth.PROBE, probe.call_model)
    wrap(torch.autograd, "backward", probe.backward)
    wrap(torch.utils.data._utils.fetch._MapDatasetFetcher, "fetch", probe.fetch)
    wrap(torch.utils.data._utils.fetch._IterableDatasetFetcher, "fetch", probe.fetch_next)
    for name in (*_READS, *_HOST_READS):
        wrap(torch.Tensor, name, probe.move if name == "to" else probe.read)
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(probe.after_update)
    steps.add(probe, "PyTorch")


def _weights(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _gradients(optimizer: Any) -> list[Any]:
    return [each.grad for each in _weights(optimizer) if each.grad is not None]


class _Probe:
    def __init__(self, torch: Any, steps: Steps) -> None:
        self._torch, self._steps = torch, steps
        self._home = os.path.dirname(torch.__file__) + os.sep
        self._late: defaultdict[str, list[Any]] = defaultdict(list)
        self._marks: list[Any] = []
        self._optimizers: weakref.WeakSet[Any] = weakref.WeakSet()

    @functools.cached_property
    def _has_gpu(self) -> bool:
        return bool(self._torch.cuda.device_count())

    def _is_watched(self) -> bool:
        """False while the program is being traced or captured, which a read would spoil."""
        torch = self._torch
        if torch.compiler.is_compiling() or not self._steps.is_on or torch.jit.is_tracing():
            return False
        return not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())

    def _keep(self, place: str, tensor: Any, with_values: bool = True) -> None:
        with self._steps.paused(), self._torch.no_grad():
            try:
                if with_values and not values.is_full(place):
                    self._keep_values(place, tensor)
                else:
                    values.keep(place, tensor.shape)
            except (RuntimeError, TypeError):  # sparse, quantized, or within a transform like vmap
                values.keep(place, ())

    def _keep_values(self, place: str, tensor: Any) -> None:
        torch, flat = self._torch, tensor.detach().reshape(-1)
        flat = torch.view_as_real(flat).reshape(-1) if flat.is_complex() else flat
        epsilon = torch.finfo(flat.dtype).eps if flat.is_floating_point() else 0
        wide = torch.float64 if flat.dtype == torch.float64 else torch.float32
        if not values.keeps_whole(len(flat)):
            total = torch.linalg.vector_norm(flat, 1, dtype=wide) if epsilon else flat.sum()
            values.keep(f"{place}, summed", (), total.cpu().numpy(), epsilon)
            flat = flat[:: values.stride_for(len(flat))]
        values.keep(
            place, tensor.shape, (flat.to(wide) if epsilon else flat).cpu().numpy(), epsilon
        )

    def _tensors_in(self, result: Any) -> list[Any]:
        leaves = self._torch.utils._pytree.tree_leaves(result)
        return [each for each in leaves if type(each) is self._torch.Tensor][:_MAX_LEAVES]

    def call_model(self, go_on: Function, module: Any, args: Any, kwargs: Any) -> Any:
        if not self._is_watched() or first_weight(module) is None:
            return go_on(module, args, kwargs)
        site, steps = journal.user_site(), self._steps
        if is_checking := steps.is_checking:
            for number, tensor in enumerate(self._tensors_in((args, kwargs)), 1):
                is_data = steps.count < _STEPS_WITH_INPUTS and not tensor.requires_grad
                self._keep(f"{protocol.INPUT} {number} of the model at {site}", tensor, is_data)
        result = go_on(module, args, kwargs)
        # In training the loss stands for the outputs, which are no result of the program's.
        for number, tensor in enumerate(self._tensors_in(result) if is_checking else (), 1):
            self._keep(f"output {number} of the model at {site}", tensor, not tensor.requires_grad)
        steps.event("call", site)
        return result

    def backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> None:
        if not self._is_watched():
            original(tensors, *args, **kwargs)
            return
        site = journal.user_site()
        for loss in self._tensors_in(tensors):
            if self._steps.is_checking:
                self._keep(f"the loss at {site}", loss)
            elif self._steps.checks_late and loss.numel() == 1:
                self._keep_late(f"the loss at {site}", loss.detach().reshape(()).clone())
        if self._steps.is_checking:
            with journal.standing_back("the check of the gradients"), self._steps.paused():
                self._note_cleared(site)
        with self._steps.paused():  # checkpointing calls modules and backward again
            original(tensors, *args, **kwargs)
        self._steps.event("backward", site)

    def _note_cleared(self, site: str) -> None:
        """Under clipping or Adam, a gradient that was kept turns an update and leaves its size."""
        for optimizer in self._optimizers:
            if not any(each.any() for each in self._dense(_gradients(optimizer))):
                values.keep(f"the clearing of the gradients before {site}", ())

    def after_update(self, optimizer: Any, *_: Any) -> None:
        if not self._is_watched():
            return
        site, steps = journal.user_site(), self._steps
        if steps.is_checking:
            with journal.standing_back("the check of the weights"):
                self._keep_weights(site, optimizer)
        steps.event("optimizer", site)

    def _keep_weights(self, site: str, optimizer: Any) -> None:
        self._optimizers.add(optimizer)
        weights, gradients = _weights(optimizer), _gradients(optimizer)
        values.keep(f"the gradients at {site}", [sum(each.numel() for each in gradients)])
        self._keep_norm(f"the norm of the weights at {site}", weights)
        self._keep_distance(f"the weights at {site}", weights)
        if not self._steps.count:  # later ones amplify any rounding
            self._keep_norm(f"{protocol.FIRST_GRADIENT} at {site}", gradients)

    def _dense(self, tensors: list[Any]) -> list[Any]:
        torch = self._torch
        return [
            each.detach()
            for each in tensors
            if type(each) in (torch.Tensor, torch.nn.Parameter)
            if each.layout == torch.strided and each.is_floating_point() and not each.is_meta
        ]

    def _keep_distance(self, place: str, weights: list[Any]) -> None:
        with self._steps.paused():
            parts = [
                each.reshape(-1)[:: each.numel() // values.SAMPLE_OF_WEIGHT | 1].cpu().double()
                for each in self._dense(weights)
            ]
            if parts:
                values.keep_distance(place, self._torch.cat(parts).numpy())

    def _keep_norm(self, place: str, tensors: list[Any]) -> None:
        torch, dense = self._torch, self._dense(tensors)
        with self._steps.paused():
            norms = [
                torch.linalg.vector_norm(
                    t, dtype=torch.promote_types(t.dtype, torch.float32)
                ).item()
                for t in dense
            ]
        self._keep(place, torch.tensor(norms, dtype=torch.float64, device="cpu").norm().float())

    def fetch(self, original: Function, fetcher: Any, rows: Any) -> Any:
        first = rows[0] if isinstance(rows, list) and rows else rows
        number = first if isinstance(first, int) else sum(map(ord, repr(first)[:100]))
        with self._steps.paused(), seeds.for_batch(self._torch, number):
            return original(fetcher, rows)

    def fetch_next(self, original: Function, fetcher: Any, rows: Any) -> Any:
        with self._steps.paused():
            return original(fetcher, rows)

    def move(self, original: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(tensor, *args, **kwargs)
        if not self._torch.compiler.is_compiling() and result.is_cpu and not tensor.is_cpu:
            self._note_read(tensor, result)
        return result

    def read(self, original: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(tensor, *args, **kwargs)
        if not self._torch.compiler.is_compiling():
            self._note_read(tensor, result)
        return result

    def _note_read(self, tensor: Any, result: Any) -> None:
        steps = self._steps
        # With no GPU, the CPU is the device.
        if is_in_model() or (tensor.is_cpu and self._has_gpu):
            return
        # PyTorch's own reads come and go with a remedy, as in an optimizer.
        if sys._getframe(3).f_code.co_filename.startswith(self._home) or not self._is_watched():
            return
        site = journal.user_site()
        if steps.is_checking:
            self._keep(f"what is read at {site}", tensor)
        elif steps.checks_late and isinstance(result, float):
            self._keep_late(f"what is read at {site}", result)
        steps.event("read", site)

    def _keep_late(self, place: str, number: Any) -> None:
        if len(self._late[place]) < _MAX_LATE:
            self._late[place].append(number)

    def drain(self) -> None:
        if self._torch.cuda.is_initialized():
            self._torch.cuda.synchronize()

    def mark(self) -> None:
        """The host may be many steps ahead of the device, and waiting would slow it."""
        cuda = self._torch.cuda
        if cuda.is_initialized():
            if not self._marks:
                self._marks = [
                    cuda.current_device(),
                    *(cuda.Event(enable_timing=True) for _ in "ab"),
                ]
                self._marks[1].record()
            if self._marks[0] == cuda.current_device():
                self._marks[2].record()

    def finish(self) -> float | None:
        torch = self._torch
        for place, numbers in self._late.items():
            late = torch.tensor(
                [float(each) for each in numbers], dtype=torch.float64, device="cpu"
            )
            values.keep(place, (), late.numpy(), torch.finfo(torch.float32).eps, is_late=True)
        if not self._marks:
            return None
        _, first, last = self._marks
        last.synchronize()
        return float(first.elapsed_time(last)) / 1000
