"""What the public functions add to a ufunc: masks, seeds, threads and safe overlap."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import shortcut
from .dispatch import adapter_for, needs_adapter
from .operands import Array, as_array, as_codes, is_masked
from .outputs import Out, given_outputs, masked, plain_outputs, same_elements, typed_results
from .pieces import PIECE, TILE, RandomSource, run_by_columns, run_in_pieces
from .planners import Planner
from .seeds import RandomLike, Seeded, as_random, seed_for, seeded_bits, stream
from .threads import THREADED_FROM, count_workers, workers_for
from .ufuncs import ufunc_for


class Call:
    """An elementwise operation with its formats and mode resolved, ready for arrays."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.ufunc = ufunc_for(planner)

    def __reduce__(self) -> tuple[type, tuple[Planner]]:
        return Call, (replace(self.planner),)  # without what the planner has cached

    @cached_property
    def seeded(self) -> "Call":
        mode = replace(self.planner.mode, random_bits=seeded_bits(self.planner.mode))
        return Call(replace(self.planner, mode=mode))

    def as_operand(self, x: ArrayLike, position: int) -> Array:
        sources = self.planner.sources
        return as_codes(x, sources[position]) if sources else as_array(x)

    def run(
        self,
        operands: Sequence[Any],
        out: Out,
        workers: int | None,
        rng: RandomLike = None,
        random: Any = None,
        typed: bool = False,
    ) -> Any:
        """`typed` asks for codes in their format's own dtype."""
        if workers is not None:
            count_workers(workers)
        results = None
        if rng is None and random is None and workers in (None, 1):
            results = shortcut(self.ufunc, operands, out, THREADED_FROM)
        if results is None:
            if any(map(needs_adapter, (*operands, random))):
                adapter = adapter_for(*operands, random)
                return adapter.elementwise(self, operands, out, workers, rng, random, typed)
            arrays = [*map(self.as_operand, operands, count())]
            results = self._run_arrays(arrays, out, workers, rng, random)
        return typed_results(results, self.planner.to, out) if typed else results

    def _run_arrays(
        self, inputs: list[Array], out: Out, workers: int | None, rng: RandomLike, random: Any
    ) -> Any:
        call, mode = self, self.planner.mode
        if (seed := seed_for(mode, rng, random)) is not None:
            call, bits = self.seeded, seeded_bits(mode)
            result = np.broadcast(*inputs) if len(inputs) > 1 else inputs[0]
            if result.size > PIECE or out is not None:
                return call._run(inputs, out, workers, seed)
            inputs.append(stream(seed, bits, 0, result.size).reshape(result.shape))
        elif random is not None:
            inputs.append(as_random(random, mode))

        if workers in (None, 1):
            if (results := shortcut(call.ufunc, inputs, out, THREADED_FROM)) is not None:
                return results
            plain = out is None and not any(map(is_masked, inputs))
            if plain and 0 < np.broadcast(*inputs).size < THREADED_FROM:
                return call.ufunc(*inputs)
        return call._run(inputs, out, workers, None)

    def _run(self, inputs: Sequence[Array], out: Out, workers: int | None, seed: int | None) -> Any:
        given = given_outputs(self.planner, out)
        if any(map(is_masked, inputs)):
            return self._run_masked(inputs, given, workers, seed)

        outputs = plain_outputs(self.planner, inputs, given, seed is not None)
        threads = workers_for(outputs[0].size, workers)
        inputs = self._protected(inputs, [array for array in given if array is not None], seed)
        if seed is not None and all(_is_stored_by_columns(x, outputs[0]) for x in inputs):
            random = Seeded(seed, seeded_bits(self.planner.mode), outputs[0].shape)
            run_by_columns(self.ufunc, inputs, outputs, random.__getitem__, threads)
        elif seed is not None or outputs[0].size >= THREADED_FROM:
            run_in_pieces(self.ufunc, inputs, outputs, self._stream(seed), threads)
        else:
            self.ufunc(*inputs, *outputs)
        for array in filter(is_masked, given):
            array.mask = False  # type: ignore[union-attr]
        results = [
            made[()] if own is None else own for made, own in zip(outputs, given, strict=True)
        ]
        return tuple(results) if self.planner.flags else results[0]

    def _stream(self, seed: int | None) -> RandomSource | None:
        return None if seed is None else partial(stream, seed, seeded_bits(self.planner.mode))

    def _run_masked(
        self,
        inputs: Sequence[Any],
        given: Sequence[Any],
        workers: int | None,
        seed: int | None,
    ) -> Any:
        if not all(array is None or is_masked(array) for array in given):
            raise TypeError("the input is masked, so out must be a masked array too")
        # 1 is a valid value, code and random integer everywhere, so what is masked cannot raise.
        filled = [np.ma.filled(array, 1) for array in inputs]
        outputs = plain_outputs(self.planner, filled, given, seed is not None)
        fresh = tuple(np.empty_like(array) for array in outputs)
        self._run(filled, fresh, workers, seed)

        mask = reduce(
            np.logical_or, map(np.ma.getmaskarray, inputs), np.zeros(fresh[0].shape, bool)
        )
        results = []
        for made, output, own in zip(fresh, outputs, given, strict=True):
            if own is None:
                same_meaning = self.planner.operation == "round" and made.dtype.kind == "f"
                fill = (
                    getattr(inputs[0], "fill_value", None)
                    if same_meaning and made.dtype == inputs[0].dtype
                    else None
                )
                own = masked(made, mask.copy(), fill)
            else:  # what lies under the mask stays as it was
                np.copyto(output, made, where=~mask)
                own.mask = mask
            results.append(own)
        return tuple(results) if self.planner.flags else results[0]

    def _protected(
        self, inputs: Sequence[Array], outputs: Sequence[Array], seed: int | None
    ) -> Sequence[Array]:
        """The inputs, made safe from outputs that share their memory."""
        shared = [[out for out in outputs if np.may_share_memory(x, out)] for x in inputs]
        if not any(shared):
            return inputs
        # An error halfway through would leave the input half overwritten, so rehearse.
        if self.planner.may_fail(inputs[0].dtype):
            run_in_pieces(self.ufunc, inputs, [], self._stream(seed), 1)
        return [
            x if all(same_elements(x, out) for out in outs) else x.copy()
            for x, outs in zip(inputs, shared, strict=True)
        ]


def _is_stored_by_columns(x: Array, result: Array) -> bool:
    """And long enough both ways for tiles to pay."""
    return x.shape == result.shape and x.ndim == 2 and x.flags.fnc and min(x.shape) >= TILE // 4
