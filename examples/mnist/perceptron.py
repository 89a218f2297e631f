"""The 784-64-64-10 model in PyTorch, and its training."""

from collections.abc import Callable

import torch
from digits import Digits
from torch import nn


def perceptron() -> nn.Sequential:
    model = nn.Sequential(
        nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)
    )
    for layer in model[::2]:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    return model


def accuracy(
    make_model: Callable[[], nn.Module], train: Digits, test: Digits, epochs: int, seed: int
) -> float:
    torch.manual_seed(seed)
    model = make_model()
    optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-3, alpha=0.9, eps=1e-7)
    images, labels = map(torch.from_numpy, train)
    order = torch.Generator().manual_seed(seed)  # apart from the bits that rounding draws
    for _ in range(epochs):
        # The last fifth is held back, as in the TensorFlow example.
        for batch in torch.randperm(len(labels) * 4 // 5, generator=order).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    predicted = model.eval()(torch.from_numpy(test.images)).argmax(1)
    return (predicted.numpy() == test.labels).mean()
