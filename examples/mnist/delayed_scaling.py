"""MNIST in FP8 with delayed scaling: E4M3 weights and outputs, and E5M2 gradients."""

from functools import partial

from digits import compare
from perceptron import accuracy, perceptron
from torch import nn

from fp8ref.torch import DelayedScaling


class Fp8Dense(nn.Module):
    def __init__(self, linear: nn.Linear, activation: nn.Module) -> None:
        super().__init__()
        self.linear, self.activation = linear, activation
        self.kernel = DelayedScaling("e4m3")
        self.output = DelayedScaling("e4m3")
        self.gradient = DelayedScaling("e5m2", backward=True)

    def forward(self, x):
        y = nn.functional.linear(x, self.kernel(self.linear.weight), self.linear.bias)
        return self.gradient(self.output(self.activation(y)))


def fp8_perceptron() -> nn.Module:
    layers = [*perceptron(), nn.Identity()]
    return nn.Sequential(*map(Fp8Dense, layers[::2], layers[1::2]))


if __name__ == "__main__":
    compare(
        {
            "float32": partial(accuracy, perceptron),
            "delayed-scaling FP8": partial(accuracy, fp8_perceptron),
        }
    )
