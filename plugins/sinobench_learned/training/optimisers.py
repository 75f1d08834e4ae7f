"""The optimisers."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW, Optimizer


class Muon(Optimizer):
    """Momentum whose matrix is orthogonalised before each step (Jordan et al., 2024).

    Unlike torch's, it takes convolution kernels. Steps are scaled to share AdamW's learning rate.
    """

    def __init__(self, parameters: list[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": 0.95, "weight_decay": 0.02})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            alike = defaultdict(list)  # kernels of one shape take their steps together
            for parameter in group["params"]:
                if parameter.grad is not None:
                    if not self.state[parameter]:
                        self.state[parameter]["momentum"] = torch.zeros_like(parameter)
                    alike[parameter.shape].append(parameter)
            for parameters in alike.values():
                momenta = [self.state[each]["momentum"] for each in parameters]
                gradients = [each.grad for each in parameters]
                torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
                directions = torch.stack(gradients).lerp_(torch.stack(momenta), group["momentum"])
                steps = _orthogonal(directions.flatten(2))
                size = group["lr"] * 0.2 * max(steps.shape[1:]) ** 0.5
                torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
                steps = directions.copy_(steps.reshape(directions.shape))
                torch._foreach_sub_(parameters, steps.unbind(), alpha=size)


def _orthogonal(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps that bring every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class LeanAdamW(Optimizer):
    """torch's AdamW at its default settings, with both moments stored in bfloat16."""

    moments_as = torch.bfloat16

    def __init__(self, parameters: list[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr, "betas": (0.9, 0.999), "weight_decay": 0.01})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            lr, (beta1, beta2) = group["lr"], group["betas"]
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state["step"] = 0
                    for name in ("exp_avg", "exp_avg_sq"):
                        state[name] = torch.zeros_like(parameter, dtype=self.moments_as)
                step = int(state["step"]) + 1
                mean = state["exp_avg"].float().lerp_(gradient, 1 - beta1)
                square = state["exp_avg_sq"].float().lerp_(gradient.square(), 1 - beta2)
                state["step"] = torch.tensor(step, dtype=torch.float32)
                state["exp_avg"].copy_(mean)
                state["exp_avg_sq"].copy_(_dithered(square, step))
                rms = square.div_(1 - beta2**step).sqrt_().add_(1e-8)
                parameter.mul_(1 - lr * group["weight_decay"])
                parameter.addcdiv_(mean, rms, value=-lr / (1 - beta1**step))


def _dithered(values: Tensor, step: int) -> Tensor:
    """Round float32 to bfloat16's precision, at a threshold that moves with the step.

    A running mean that changes by 0.1 % a step would never move if it were rounded to nearest.
    """
    threshold = step * 40503 % 2**16  # the golden ratio, which spreads the thresholds evenly
    return (values.view(torch.int32) + threshold).bitwise_and_(-(2**16)).view(torch.float32)


def lean_adamw(parameters: list[Tensor], lr: float) -> list[Optimizer]:
    return [LeanAdamW(parameters, lr)]


def muon(parameters: list[Tensor], lr: float) -> list[Optimizer]:
    """Muon for matrices and kernels, and AdamW for biases and gains."""
    return [
        Muon([p for p in parameters if p.ndim > 1], lr),
        AdamW([p for p in parameters if p.ndim <= 1], lr, weight_decay=0, fused=True),
    ]
