"""Quantises a real language model in each scheme, and has transformers load the result.

python benchmarks/model.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

import fp8ref as fp
from fp8ref.checkpoints.compressed import LAYOUTS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (Path(__file__).parent.parent / "LICENSE").read_text()


def load(folder: Path, dtype: str):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))


def megabytes(folder: Path) -> float:
    return (folder / "model.safetensors").stat().st_size / 1e6


@torch.no_grad()
def main() -> None:
    source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"]))
    tokens = AutoTokenizer.from_pretrained(source)(
        " ".join(TEXT.split()), return_tensors="pt"
    ).input_ids[:, :1024]

    def perplexity(folder: Path) -> float:
        return load(folder, "float32")(tokens, labels=tokens).loss.exp().item()

    print(
        "| Scheme | Seconds | MB | Perplexity | transformers has the same weights "
        "|\n|---|---|---|---|---|"
    )
    print(f"| bfloat16 | | {megabytes(source):.0f} | {perplexity(source):.2f} | |")
    for scheme in LAYOUTS:
        with tempfile.TemporaryDirectory() as scratch:
            quantised, plain = Path(scratch, "quantised"), Path(scratch, "plain")
            start = time.perf_counter()
            fp.quantize_model(source, quantised, scheme)
            seconds = time.perf_counter() - start

            dtype = "float32" if scheme.startswith("fp8") else "bfloat16"
            (names,) = fp.dequantize_model(quantised, plain, dtype).converted.values()
            theirs, ours = load(quantised, dtype), fp.load(plain / "model.safetensors")
            theirs(tokens[:, :2])  # the first call decompresses
            same = all(
                np.array_equal(fp.from_torch(theirs.get_parameter(n)), ours[n]) for n in names
            )
            print(
                f"| {scheme} | {seconds:.1f} | {megabytes(quantised):.0f} | "
                f"{perplexity(plain):.2f} | {'yes' if same else 'NO'} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
