"""A damaged checkpoint gives the right weights or a ValueError, and never part of an output."""

import copy
import json
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16, float6_e2m3fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

import fp8ref as fp
from fp8ref.checkpoints.shards import write_arrays

BRIEFLY = settings(max_examples=25)

# Every weight below is all eights: elements of 2 (FP4 code 4), with scales that come to 4.
FP8, FP4 = np.full((4, 64), 2, float8_e4m3fn), np.full((4, 32), 0x44, np.uint8)
E8M0, E4M3 = np.full((4, 2), 129, np.uint8), np.full((4, 4), 2, float8_e4m3fn)
CONVENTIONS = [
    {"a.weight": FP8, "a.weight_scale_inv": np.full((1, 1), 4, np.float32)},
    {"a.weight": FP8, "a.weight_scale": np.full((4, 2), 4, bfloat16)},
    {"a.weight": FP4, "a.weight_scale": E4M3, "a.weight_scale_2": np.float32(2)},
    {"a.weight_packed": FP4, "a.weight_scale": E4M3, "a.weight_global_scale": np.float32([0.5])},
    {"a.weight_packed": FP4, "a.weight_scale": E8M0},
    {"a.weight.blocks": FP4.reshape(4, 2, 16), "a.weight.scales": E8M0},
    {"a.weight_blocks": FP4.reshape(4, 2, 16), "a.weight_scales": E8M0},
]
CONFIG = {
    "dtype": "float32",
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "quantization_config": {
        "quant_method": "fp8",
        "weight_block_size": [128, 128],
        "config_groups": {"group_0": {"weights": {"group_size": 32}}},
    },
}
SAVED = {
    "w": FP4.ravel(),
    "w.scales": E8M0.view(float8_e8m0fnu),
    "w.tensor_scale": np.float32(1),
    "v": FP8,
    "v.scales": np.float32(4),
    "v.tensor_scale": np.float32(1),
    "plain": np.uint8([0x10, 0x04, 0x41]),  # four E2M3 codes of 16, which is 2
}
METADATA = {
    "version": 1,
    "tensors": {
        "w": {
            "scheme": {
                "element": "e2m1",
                "block": 32,
                "scale_format": "e8m0",
                "scale_rule": "floor",
            },
            "block": [1, 32],
            "shape": [4, 64],
        },
        "v": {
            "scheme": {
                "element": "e4m3",
                "block": None,
                "scale_format": "f32",
                "scale_rule": "amax",
            },
            "block": [4, 64],
            "shape": [4, 64],
        },
        "plain": {"format": "e2m3", "shape": [4]},
    },
}

SCALARS = st.sampled_from(
    [
        *(None, True, False, -1, 0, 1, 2, 4, 64, 2**31, 2**63, 10**40, 32.0, 1e400, float("nan")),
        *("", ".", "..", "\0", "\ud800", "e5m2", "f32", "e99m99", "int8", "auto", "1x32", "object"),
        *("0.safetensors", "../in/0.safetensors", "config.json"),
    ]
)
KEYS = st.sampled_from(["scheme", "format", "shape", "group_size", "w.scales", "a.weight", "x"])
JUNK = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(KEYS, SCALARS, max_size=2)
SHAPES = st.lists(st.sampled_from([0, 1, 2, 3, 4, 16, 32]), max_size=3)
DTYPES = st.sampled_from(
    [bool, np.uint8, np.int8, np.int32, np.float16, np.float64, np.complex64, float8_e5m2]
)
NAMES = st.sampled_from(sorted({"", "a", *SAVED, *(n for parts in CONVENTIONS for n in parts)}))


def places(node):
    """Each container in a JSON document, with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damaged(document, data):
    document = copy.deepcopy(document)
    found = list(places(document))
    node, key = found[data.draw(st.integers(0, len(found) - 1))]
    match data.draw(st.sampled_from(["replace", "replace", "delete", "copy"])):
        case "delete":
            del node[key]
        case "copy" if isinstance(node, dict):
            node[data.draw(KEYS)] = copy.deepcopy(node[key])
        case _:
            node[key] = data.draw(JUNK)
    return document


def damaged_tensors(tensors, data):
    """Also says whether the values are still those that were stored."""
    tensors, name = dict(tensors), data.draw(st.sampled_from(sorted(tensors)))
    change = data.draw(st.sampled_from(["shape", "shape", "all shapes", "dtype", "copy", "delete"]))
    if change == "dtype":
        tensors[name] = np.ones(tensors[name].shape, data.draw(DTYPES))
    elif change == "copy":
        tensors.setdefault(data.draw(NAMES), tensors[name])
    elif change == "delete":
        del tensors[name]
    else:
        for part in [name] if change == "shape" else list(tensors):
            tensors[part] = np.resize(tensors[part], data.draw(SHAPES))
    return tensors, change not in ("dtype", "copy")


def write(path, tensors, metadata=None):
    arrays = {name: np.asarray(tensor) for name, tensor in tensors.items()}
    write_arrays(path, arrays, {} if metadata is None else {"fp8ref": json.dumps(metadata)})


@contextmanager
def model_folder(shards, config=CONFIG, metadata=None):
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        for number, tensors in enumerate(shards):
            write(folder / f"{number}.safetensors", tensors, metadata)
        (folder / "config.json").write_text(json.dumps(config))
        yield folder


def converted(convert, folder, *arguments):
    """The output's tensors, or None after a clean refusal."""
    try:
        convert(folder, output := folder.with_name("out"), *arguments)
    except (ValueError, FileNotFoundError):
        assert list(folder.parent.iterdir()) == [folder]
        return None
    return {k: v for shard in output.glob("*.safetensors") for k, v in fp.load(shard).items()}


def all_equal(tensor, value):
    values = tensor.dequantize() if isinstance(tensor, fp.Quantized) else tensor
    return (values.astype(np.float64) == value).all()


@pytest.mark.parametrize("parts", CONVENTIONS)
def test_the_undamaged_models_are_read(parts):
    with model_folder([parts]) as folder:
        weight = converted(fp.dequantize_model, folder)["a.weight"]
    assert weight.size == 256 and all_equal(weight, 8)


def test_version_1_files_load(tmp_path):
    write(tmp_path / "t", SAVED, METADATA)
    loaded = fp.load(tmp_path / "t")
    assert loaded.keys() == {"w", "v", "plain"}
    assert loaded["w"].dequantize().tolist() == loaded["v"].dequantize().tolist() == [[8] * 64] * 4
    assert (loaded["plain"].dtype, loaded["plain"].tolist()) == (float6_e2m3fn, [2] * 4)


@BRIEFLY
@given(st.data(), st.booleans())
def test_saved_metadata_and_tensors_that_disagree(data, in_metadata):
    metadata = damaged(METADATA, data) if in_metadata else METADATA
    tensors, same_values = (SAVED, True) if in_metadata else damaged_tensors(SAVED, data)
    with model_folder([tensors], {}, metadata) as folder:
        plain = converted(fp.dequantize_model, folder)
        try:
            loaded = fp.load(folder / "0.safetensors")
        except ValueError:
            assert plain is None
            return
    for name in {"w", "v"} & metadata["tensors"].keys() if same_values else ():
        assert loaded[name].codes.size == 256 and all_equal(loaded[name], 8)
        assert plain is None or all_equal(plain[name], 8)


@BRIEFLY
@given(st.data(), st.sampled_from(CONVENTIONS))
def test_configs(data, parts):
    config = damaged(CONFIG, data)
    with model_folder([parts], config) as folder:
        if plain := converted(fp.dequantize_model, folder):
            assert plain.keys() == {"a.weight"} and all_equal(plain["a.weight"], 8)
    weights = dict.fromkeys(
        ["h.0.mlp.c_fc.weight", "wte.weight", "a.weight"], np.full((1, 32), 4.0)
    )
    with model_folder([weights], config) as folder:
        if small := converted(fp.quantize_model, folder, "mxfp4"):
            assert small["a.weight_packed"].tolist() == [[0x66] * 16]  # FP4 code 6 is 4


@BRIEFLY
@given(st.data(), st.sampled_from(CONVENTIONS))
def test_shard_indexes(data, parts):
    index = {"weight_map": {name: f"{k}.safetensors" for k, name in enumerate(parts)}}
    with model_folder([{name: array} for name, array in parts.items()]) as folder:
        (folder / "model.safetensors.index.json").write_text(json.dumps(damaged(index, data)))
        if plain := converted(fp.dequantize_model, folder):
            assert all_equal(plain["a.weight"], 8)


@BRIEFLY
@given(st.data(), st.sampled_from(CONVENTIONS))
def test_tensors_that_contradict_their_convention(data, parts):
    tensors, same_values = damaged_tensors(parts, data)
    with model_folder([tensors]) as folder:
        plain = converted(fp.dequantize_model, folder)
    if plain and same_values:
        assert plain.keys() == {"a.weight"} and all_equal(plain["a.weight"], 8)


@BRIEFLY
@given(st.data(), st.sampled_from(["fp8_channel", "fp8_block", "mxfp8", "nvfp4"]))
def test_odd_tensors_in_a_plain_model(data, scheme):
    weights = dict.fromkeys(["a.weight", "b.weight"], np.full((2, 32), 3, bfloat16))
    tensors, _ = damaged_tensors(weights, data)
    with model_folder([tensors], {}) as folder:
        with suppress(ValueError):
            assert all(m.snr_db > 100 for m in fp.inspect_model(folder, scheme))
        if small := converted(fp.quantize_model, folder, scheme):
            assert all(name in small or f"{name}_packed" in small for name in tensors)


@pytest.mark.parametrize(
    "name", ["../x.safetensors", "{folder}/0.safetensors", "..\\x.safetensors", "..", "", 0]
)
def test_an_index_names_only_files_in_its_folder(name):
    with model_folder([CONVENTIONS[0]]) as folder:
        write(folder.parent / "x.safetensors", CONVENTIONS[0])
        home = name and name.format(folder=folder)
        index = json.dumps({"weight_map": {"a.weight": home}})
        (folder / "model.safetensors.index.json").write_text(index)
        with pytest.raises(ValueError, match="not a safetensors file in its own folder"):
            fp.dequantize_model(folder, folder.with_name("out"))


def test_a_single_block_may_have_a_scale_with_no_axes():
    parts = CONVENTIONS[3] | {"a.weight_packed": FP4[0, :8], "a.weight_scale": E4M3[0, 0]}
    with model_folder([parts]) as folder:
        assert converted(fp.dequantize_model, folder)["a.weight"].tolist() == [8] * 16


def stating(**fields):
    return {"quantization_config": {"quant_method": "fp8", **fields}}


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (CONVENTIONS[4] | {"a.weight": np.float32([1])}, {}, "a.weight is stored twice"),
        ({"a.weight": FP8}, stating(), "has no scale"),
        (CONVENTIONS[1], stating(group_size=16), "no block size in the config"),
        (CONVENTIONS[1], stating(group_size=32, b={"group_size": 48}), "both fit"),
        (CONVENTIONS[1], stating(weight_block_size=5), "not a block size"),
        (CONVENTIONS[3] | {"a.weight_global_scale": np.float32(0)}, {}, "divided by 0"),
        (CONVENTIONS[4] | {"a.weight_packed": np.uint8(0)}, {}, "no axes"),
        (CONVENTIONS[0], {"dtype": "auto"}, "is 'auto': give --dtype"),
        (CONVENTIONS[0], {"x": json.loads("[" * 100 + "]" * 100)}, "nested more than 64 deep"),
    ],
)
def test_contradictions_are_named(tensors, config, message):
    with model_folder([tensors], config) as folder, pytest.raises(ValueError, match=message):
        fp.dequantize_model(folder, folder.with_name("out"))


@pytest.mark.parametrize("shape", [[2**40, 2**40], [0, 2**62], [10**1000] * 100, [2**20, 2**20]])
def test_enormous_shapes_are_refused(shape, tmp_path):
    metadata = {"version": 1, "tensors": {"plain": {"format": "e2m3", "shape": shape}}}
    write(tmp_path / "saved", {"plain": np.uint8([])}, metadata)
    header = json.dumps({"w": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}}).encode()
    (tmp_path / "raw").write_bytes(len(header).to_bytes(8, "little") + header)
    for file in "saved", "raw":
        with pytest.raises(ValueError, match=r"claims more than|bytes, not 0|not a safetensors"):
            fp.load(tmp_path / file)
