"""The float32 data that benchmarks run on."""

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def gaussian(size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(size, np.float32)


def weights(size: int) -> np.ndarray:
    """Rows taken evenly from a real model's matrices. Many are subnormal in E4M3."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    matrices = [tensors[name] for name in sorted(tensors) if name.startswith("encoder")]
    rows = np.concatenate([m.reshape(-1, 128) for m in matrices if m.ndim == 2])
    return np.resize(rows[:: max(1, rows.size // size)], size)


def specials(size: int) -> np.ndarray:
    """A tenth each of NaN, Inf, zeros, float32 subnormals and values that overflow FP8."""
    odd = np.float32([np.nan, -np.inf, 0, 1e-40, 1e6])
    choice = np.random.default_rng(1).integers(0, 10, size, np.uint8)
    return np.where(choice < 5, odd[choice % 5], gaussian(size))


DATA = {"gaussian": gaussian, "weights": weights, "specials": specials}
