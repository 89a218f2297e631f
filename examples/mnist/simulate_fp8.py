"""MNIST through simulate_fp8: unscaled FP8 with stochastic rounding, on an unchanged model."""

from functools import partial

from digits import compare
from perceptron import accuracy, perceptron

from fp8ref.torch import simulate_fp8

if __name__ == "__main__":
    compare(
        {
            "float32": partial(accuracy, perceptron),
            "simulate_fp8": partial(accuracy, lambda: simulate_fp8(perceptron())),
        }
    )
