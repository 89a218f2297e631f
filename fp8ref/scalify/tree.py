"""Nested containers in which a scaled array is one leaf.

Lists, tuples, named tuples, dicts and None are containers, and so is whatever JAX has registered.

>>> from fp8ref.scalify import scaled_array
>>> leaves({"w": scaled_array([1.0], 2), "step": 3})[0]
3
"""

import builtins
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .array import ScaledArray
from .plain import DType, as_plain, is_float


@dataclass(frozen=True)
class _Container:
    kind: type
    keys: tuple[Any, ...] = ()

    def unflatten(self, children: list[Any]) -> Any:
        if issubclass(self.kind, dict):
            return self.kind(zip(self.keys, children, strict=True))
        return self.kind(children) if self.kind in (list, tuple) else self.kind(*children)


@dataclass(frozen=True)
class Structure:
    """A tree without its leaves. A leaf's place has no container."""

    container: Any = None
    children: tuple["Structure", ...] = ()

    @property
    def num_leaves(self) -> int:
        return 1 if self.container is None else sum(child.num_leaves for child in self.children)


def _open(node: Any) -> tuple[Any, list[Any]]:
    """A node's container and children."""
    kind = type(node)
    if kind in (dict, OrderedDict):
        keys = tuple(sorted(node) if kind is dict else node)
        return _Container(kind, keys), [node[key] for key in keys]
    if (
        node is None
        or kind in (list, tuple)
        or (isinstance(node, tuple) and hasattr(node, "_make"))
    ):
        return _Container(kind), list(node or ())
    if kind is not ScaledArray and "jax" in sys.modules:
        children, container = sys.modules["jax"].tree.flatten(node, lambda x: x is not node)
        if container.node_data() is not None:
            return container, children
    return None, []


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves and the structure. A dict's leaves come in the order of its sorted keys.

    >>> flatten({"b": 1, "a": [2, None]})[0]
    [2, 1]
    """
    found = []

    def visit(node: Any) -> Structure:
        container, children = _open(node)
        if container is None:
            found.append(node)
        return Structure(container, tuple(visit(child) for child in children))

    return found, visit(tree)


def unflatten(treedef: Structure, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`.

    >>> unflatten(structure({"a": (0, 0)}), [1, 2])
    {'a': (1, 2)}
    """

    def build(node: Structure, rest: Iterator[Any]) -> Any:
        if node.container is None:
            return next(rest)
        return node.container.unflatten([build(child, rest) for child in node.children])

    leaves = list(leaves)
    if len(leaves) != treedef.num_leaves:
        raise ValueError(f"the structure has {treedef.num_leaves} leaves, not {len(leaves)}")
    return build(treedef, iter(leaves))


def leaves(tree: Any) -> list[Any]:
    """The first result of `flatten`.

    >>> len(leaves([ScaledArray([1.0], 2), 3]))
    2
    """
    return flatten(tree)[0]


def structure(tree: Any) -> Structure:
    """The second result of `flatten`.

    >>> structure([ScaledArray([1.0], 2)]) == structure([0])
    True
    """
    return flatten(tree)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    """Applies f to the corresponding leaves of trees of one structure.

    >>> map(lambda x, y: x + y, {"a": 1}, {"a": 2})
    {'a': 3}
    """
    columns, structures = zip(*(flatten(each) for each in (tree, *rest)), strict=True)
    if any(other != structures[0] for other in structures[1:]):
        raise ValueError("the trees differ in structure")
    return unflatten(structures[0], builtins.map(f, *columns))


def all(tree: Any) -> bool:
    """Whether every leaf is true.

    >>> all([True, {"a": ScaledArray(1.0, 0)}])
    False
    """
    return builtins.all(leaves(tree))


def astype(tree: Any, dtype: DType, floating_only: bool = False) -> Any:
    """Casts every leaf, or only the floats. Scales stay as they are.

    >>> [leaf.dtype.name for leaf in astype([1.0, 2], "float16", floating_only=True)]
    ['float16', 'int64']
    """

    def cast(leaf: Any) -> Any:
        leaf = leaf if isinstance(leaf, ScaledArray) else as_plain(leaf)
        return leaf.astype(dtype) if is_float(leaf) or not floating_only else leaf

    return map(cast, tree)
