"""`device=cuda`: the same network and step on an NVIDIA GPU, replayed from a CUDA graph."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from lockstep_spec import Array, Rate, Spec, State, Steps, Tensors
from torch_impl import native
from torch_impl.trainer import Masks, TorchTrainer

if not torch.cuda.is_available():
    cause = "finds no NVIDIA GPU" if torch.version.cuda else "was built without CUDA"
    raise RuntimeError(f"PyTorch {torch.__version__} {cause}. To train on the CPU, use device=cpu.")

fit = partial(native.fit, device="cuda")

Step = Callable[[torch.Tensor, torch.Tensor, Masks, torch.Tensor], torch.Tensor]


class CudaTrainer(TorchTrainer):
    """A `TorchTrainer` on the GPU. Every method returns NumPy arrays, and so waits for the GPU."""

    stacks = stacks_rates = True
    stack_scale = 8

    def __init__(self, spec: Spec, stack: tuple[int, ...] = ()) -> None:
        use_exact_arithmetic()
        with torch.device("cuda"):
            super().__init__(spec, stack)
        # NumPy can't view a GPU's memory, so states and gradients pass through a twin on the CPU.
        self.twin = TorchTrainer(spec, stack)
        self.graphs: dict[torch.Size, StepGraph] = {}  # one for each shape of batch

    def speed_up(self, network: torch.nn.Sequential) -> torch.nn.Sequential:
        """Leave the network as it is: a graph needs the same shapes at every step."""
        return network

    def to_tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).cuda()

    def descend(self, rate: Rate | torch.Tensor) -> None:
        super().descend(torch.as_tensor(rate, dtype=self.dtype, device="cuda"))

    def train(self, steps: Steps) -> Array:
        """Copy all the steps to the GPU at once, and wait for it only after the last."""
        x, y, masks = self.batch_tensors(steps)
        stack = self.flat.vector.shape[:-1]
        rates = self.to_tensor(steps.rates).to(self.dtype).view(len(steps), -1)
        rates = rates.expand(-1, *stack)[..., None] if stack else rates[:, 0]
        losses, end = rates.new_empty(len(steps), *stack), 0
        for number, size in enumerate(steps.sizes.tolist()):
            rows = (*[slice(None)] * steps.row_axis, slice(end, end := end + size))
            batch = x[rows], y[rows], {name: mask[rows] for name, mask in masks.items()}
            if batch[0].shape not in self.graphs:
                self._capture(*batch, rates[number])
            losses[number] = self.graphs[batch[0].shape](*batch, rates[number])
        self.t += len(steps)
        return losses.numpy(force=True).astype(np.float64)

    def set_gradients(self, gradients: Tensors) -> None:
        self.twin.set_gradients(gradients)
        for name, weight in self.twin.weights.items():
            assert weight.grad is not None
            self.weights[name].grad = weight.grad.cuda()

    def state(self) -> State:
        _copy_state(self, self.twin)
        return self.twin.state()

    def load(self, state: State) -> None:
        self.twin.load(state)
        _copy_state(self.twin, self)

    def _capture(self, x: torch.Tensor, y: torch.Tensor, masks: Masks, rate: torch.Tensor) -> None:
        """Record the graph for batches like this one. That takes a step, which is then undone."""

        def step(
            x: torch.Tensor, y: torch.Tensor, masks: Masks, rate: torch.Tensor
        ) -> torch.Tensor:
            loss = self.forward_backward(x, y, masks).detach()
            self.descend(rate)
            return loss

        _copy_state(self, self.twin)
        self.graphs[x.shape] = StepGraph(step, x, y, masks, rate)
        _copy_state(self.twin, self)


class StepGraph:
    """A step's kernels, recorded once. On a small network, launching them is most of the work."""

    def __init__(
        self, step: Step, x: torch.Tensor, y: torch.Tensor, masks: Masks, rate: torch.Tensor
    ) -> None:
        self.x, self.y, self.rate = map(_compact_copy, (x, y, rate))
        self.masks = {name: _compact_copy(mask) for name, mask in masks.items()}
        stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):  # libraries set themselves up, which can't be recorded
            step(self.x, self.y, self.masks, self.rate)
        with torch.cuda.graph(self.graph, stream=stream):
            self.loss = step(self.x, self.y, self.masks, self.rate)

    def __call__(
        self, x: torch.Tensor, y: torch.Tensor, masks: Masks, rate: torch.Tensor
    ) -> torch.Tensor:
        """Take the step, and return its loss in a tensor that the next call overwrites."""
        self.x.copy_(x)
        self.y.copy_(y)
        self.rate.copy_(rate)
        for name, mask in masks.items():
            self.masks[name].copy_(mask)
        self.graph.replay()
        return self.loss


def use_exact_arithmetic() -> None:
    """Make the GPU repeat its own bits, and use all of float32's digits instead of TF32's."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    backends: Any = torch.backends
    for backend in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
        backend.fp32_precision = "ieee"
    backends.cuda.enable_mem_efficient_sdp(False)  # its float32 products are built from TF32's


def _copy_state(source: TorchTrainer, target: TorchTrainer) -> None:
    target.t = source.t
    for old, new in zip(_state_tensors(target), _state_tensors(source), strict=True):
        old.copy_(new)


def _state_tensors(trainer: TorchTrainer) -> list[torch.Tensor]:
    optimizer, statistics = trainer.optimizer, trainer.tensors.statistics
    moments = optimizer.moments.values()
    return [trainer.flat.vector, optimizer.step_count, *moments, *statistics.values()]


def _compact_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
