"""Lets a class of `torch.optim`, or a user's own, take the place of our Adam."""

import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vecgame.checks import VecgameError, first_line, suggestion
from vecgame.models.rl import attributes

# These treat each weight by itself, and their step is in proportion to the learning rate.
_ELEMENTWISE = "Adadelta", "Adagrad", "Adam", "Adamax", "AdamW", "NAdam", "RAdam", "RMSprop", "SGD"


def is_import_path(name: str) -> bool:
    """Whether `name` is such as `my.module.Class` or `module:Class`, which runs that module."""
    return "." in name or ":" in name


def optimizer_class(name: str) -> Any:
    """The class with this name in `torch.optim`, in any case, or with this import path."""
    built_in = {
        key.lower(): each
        for key, each in vars(torch.optim).items()
        if isinstance(each, type) and key != "Optimizer"
    }
    try:
        found = pkgutil.resolve_name(name) if is_import_path(name) else built_in[name.lower()]
    except KeyError:
        hint = suggestion(name, (each.__name__ for each in built_in.values()))
        raise VecgameError(f"torch.optim has no learner.optimizer={name}. {hint}") from None
    except (ImportError, AttributeError, ValueError) as error:
        raise VecgameError(f"cannot import learner.optimizer={name}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
        raise VecgameError(f"learner.optimizer={name} is not a subclass of torch.optim.Optimizer")
    return found


class TorchOptimiser(nn.Module):
    """Steps on the flat `weights`, which hold parameters of these `shapes`, and saves its state.

    An elementwise class takes one step for all members, at a learning rate of 1 and on a copy of
    the weights. These then move each member's own learning rate of the way to that copy. Any other
    class sees each parameter in its shape, and needs its learning rate on the host.
    """

    def __init__(
        self,
        name: str,
        options: Mapping[str, Any],
        weights: Tensor,
        shapes: Sequence[torch.Size],
        lr: float | Tensor,
    ) -> None:
        super().__init__()
        kind, self._weights, self._shapes = optimizer_class(name), weights, shapes
        self._is_elementwise = kind in [getattr(torch.optim, each) for each in _ELEMENTWISE]
        if isinstance(lr, Tensor) and not self._is_elementwise:
            raise VecgameError(f"{kind.__name__} is not known to be elementwise")
        if "lr" in options:
            raise VecgameError("optimizer_kwargs cannot hold the learning rate; set learner.lr")
        if kind.__name__ == "Muon":  # it takes only matrices
            self._shapes = [torch.Size([s[0] if len(s) > 1 else 1, -1]) for s in shapes]
        self._sizes = [shape.numel() for shape in shapes]
        self._is_sparse = kind is torch.optim.SparseAdam
        self._stepped = [weights.clone()] if self._is_elementwise else self._parts_of(weights)

        can_capture = "capturable" in inspect.signature(kind).parameters
        self.is_capturable = self._is_elementwise and (can_capture or kind is torch.optim.SGD)
        needed: dict[str, Any] = {"lr": 1.0 if self._is_elementwise else lr}
        if self.is_capturable and can_capture and weights.is_cuda:
            needed["capturable"] = True
        if kind is torch.optim.LBFGS:  # each of its iterations takes a new batch
            needed["max_iter"] = 1
        try:
            self.optimizer = kind(
                [each.requires_grad_() for each in self._stepped], **needed, **options
            )
        except (TypeError, ValueError, LookupError, RuntimeError) as error:
            raise VecgameError(f"{name} refuses its settings: {first_line(error)}") from None

    def _parts_of(self, flat: Tensor) -> list[Tensor]:
        rows = flat.view(-1, flat.shape[-1])
        parts = (zip(row.split(self._sizes), self._shapes, strict=True) for row in rows)
        return [part.view(shape).detach() for row in parts for part, shape in row]

    @torch.no_grad()
    def step(self, gradient: Tensor, lr: Tensor) -> None:
        if self._is_elementwise:
            (stepped,) = self._stepped
            stepped.copy_(self._weights).grad = gradient
            self.optimizer.step()
            self._weights.lerp_(stepped, lr)
            self._buffers.update(self.optimizer.state[stepped])  # for the checks of a CUDA graph
            return
        for weights, part in zip(self._stepped, self._parts_of(gradient.contiguous()), strict=True):
            weights.grad = part.to_sparse() if self._is_sparse else part
        for group in self.optimizer.param_groups:
            group["lr"] = float(lr.flatten()[0])
        if isinstance(self.optimizer, torch.optim.LBFGS):
            self.optimizer.step(lambda: 0.0)  # it insists on a closure, but the gradient is there
        else:
            self.optimizer.step()

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """A count that all members share is saved for each, so that a stack can be split."""
        if not self._is_elementwise:
            destination[prefix + "packed"] = attributes.pack({"optimizer": self.optimizer})
            return
        for name, tensor in self.optimizer.state[self._stepped[0]].items():
            shape = self._weights.shape if tensor.dim() else self._weights.shape[:-1]
            destination[prefix + name] = tensor.expand(shape)

    def _load_from_state_dict(self, state: Any, prefix: str, *_: Any) -> None:
        """PyTorch's optimisers make their state at their first step, so its names are not known."""
        own = {key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)}
        if not self._is_elementwise:
            return attributes.unpack(own["packed"], self, self._weights.device)
        own = {k: t if t.shape == self._weights.shape else t.flatten()[0] for k, t in own.items()}
        copies = {name: tensor.clone() for name, tensor in own.items()}
        self.optimizer.load_state_dict(
            self.optimizer.state_dict() | {"state": {0: copies} if own else {}}
        )
        self._buffers.clear()
