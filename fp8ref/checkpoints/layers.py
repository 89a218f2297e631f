"""A file does not say what kind of layer a matrix belongs to, so its name and the config must."""

import re

from .model import Model

_NOT_LINEAR = {
    "an embedding": r"embed|(^|\.)(wte|wpe|shared|relative_attention_bias)\.weight$",
    "a norm": r"norm|(^|\.)ln(_\w+)?\.weight$",
    "the output head": r"(^|\.)(lm_head|predictions\.decoder)\.weight$",
    "a router": r"(^|\.)(gate|router)\.weight$",
}
_TOKEN_EMBEDDING = r"(^|\.)(embed_tokens|embed_in|word_embeddings|wte|shared)\.weight$"
_CONV1D = r"(^|\.)h\.\d+\.(attn|mlp)\.(c_attn|c_proj|c_fc)\.weight$"
_LINEAR_FAMILIES = ("gpt_bigcode", "gpt_neo", "qwen")  # which use those names for linear layers


def other_kind(name: str) -> str | None:
    """What the tensor is, if its name says that it is not a linear layer's."""
    kinds = (kind for kind, pattern in _NOT_LINEAR.items() if re.search(pattern, name.lower()))
    return next(kinds, None)


def is_embedding(name: str) -> bool:
    return other_kind(name) == "an embedding"


def is_expert(name: str) -> bool:
    return ".experts." in name


def is_conv1d(model: Model, name: str) -> bool:
    """GPT-2 and its kin store these transposed, with a row for each input."""
    return bool(re.search(_CONV1D, name)) and model.config.get("model_type") not in _LINEAR_FAMILIES


def is_tied_embedding(model: Model, name: str) -> bool:
    """One that also serves as the output head."""
    if not re.search(_TOKEN_EMBEDDING, name):
        return False
    # transformers 4 ties them by default, and leaves defaults out of a config.
    generates = re.search("CausalLM|LMHead|Generation", str(model.config.get("architectures")))
    return bool(model.config.get("tie_word_embeddings", generates))
