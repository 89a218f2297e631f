import errno
import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import (
    bfloat16,
    float4_e2m1fn,
    float6_e2m3fn,
    float8_e3m4,
    float8_e4m3fn,
    float8_e5m2,
)
from support import assert_same, run_command

import fp8ref as fp
from fp8ref.checkpoints import output
from fp8ref.checkpoints.compressed import LAYOUTS
from fp8ref.checkpoints.shards import write_arrays
from fp8ref.scaling.schemes import SCHEMES

X = np.random.default_rng(0).standard_normal((130, 160), np.float32)


def test_save_and_load_keep_format_shape_and_scheme(tmp_path):
    quantised = {
        name: fp.quantize(X[:7, :35].T, name) for name in (*SCHEMES, "e5m2", "int4", "e3m4")
    }
    typed = {
        t.__name__: X[:3, :5].astype(t).T
        for t in (float8_e4m3fn, float8_e5m2, float8_e3m4, float6_e2m3fn, bfloat16)
    }
    fp.save(
        path := tmp_path / "t.safetensors", quantised | typed | {"swapped": X[::2].astype(">f4")}
    )
    loaded = fp.load(path)
    assert loaded.keys() == {*quantised, *typed, "swapped"}
    assert_same(loaded["swapped"], X[::2])
    for name, array in typed.items():
        assert (loaded[name].dtype, loaded[name].tolist()) == (array.dtype, array.tolist())
    for name, q in quantised.items():
        assert (loaded[name].scheme, loaded[name].block) == (q.scheme, q.block)
        assert_same(loaded[name].dequantize(), q.dequantize())


def test_a_newer_format_version_is_refused(tmp_path):
    write_arrays(path := tmp_path / "t", {"x": X}, {"fp8ref": '{"version": 2, "tensors": {}}'})
    with pytest.raises(ValueError, match="version 2"):
        fp.load(path)


TWOS, FOURS = np.full((1, 16), 0x44, np.uint8), np.full((1, 2), 4, float8_e4m3fn)  # FP4 code 4 is 2
FP8, E8M0 = np.full((130, 2), 2, float8_e4m3fn), np.full((1, 1), 129, np.uint8)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (
            {"weight": FP8, "weight_scale_inv": np.float32([[4], [8]])},
            [[8, 8]] * 128 + [[16, 16]] * 2,
        ),
        (
            {"weight": FP8, "weight_scale": np.float32(3), "input_scale": np.float32(9)},
            [[6, 6]] * 130,
        ),
        ({"weight": TWOS, "weight_scale": FOURS, "weight_scale_2": np.float32(8)}, [[64] * 32]),
        (
            {"weight_packed": TWOS, "weight_scale": FOURS, "weight_global_scale": np.float32([8])},
            [[1] * 32],
        ),
        ({"weight_packed": TWOS, "weight_scale": E8M0}, [[8] * 32]),
        ({"weight.blocks": TWOS[None], "weight.scales": E8M0}, [[8] * 32]),
    ],
    ids=["DeepSeek", "per tensor", "ModelOpt", "compressed NVFP4", "compressed MXFP4", "gpt-oss"],
)
def test_published_conventions_with_each_part_in_its_own_shard(parts, expected, tmp_path):
    (tmp_path / "in").mkdir()
    for name, array in parts.items():
        fp.save(tmp_path / f"in/{name}.safetensors", {f"layer.{name}": array})
    fp.dequantize_model(tmp_path / "in", tmp_path / "out")
    found = {
        k: v.tolist()
        for shard in (tmp_path / "out").glob("*.safetensors")
        for k, v in fp.load(shard).items()
    }
    assert found == {"layer.weight": expected}


@pytest.mark.parametrize(
    "stray",
    [
        "weight_zero_point",
        "scale",
        "weight_scale_3",
        "qzeros",
        "weight.scale",
        "weight_offset",
        "weight_quantizer._scale",
    ],
)
def test_a_scale_is_never_ignored(stray, tmp_path):
    fp.save(tmp_path / "in", {"a.weight": FP8, f"a.{stray}": np.float32(2)})
    result = run_command(f"dequantize {tmp_path}/in {tmp_path}/out")
    assert (result.exit_code, f"unknown convention: a.{stray}" in result.stderr) == (2, True)


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "model").mkdir()
    fp.save(folder / "a.safetensors", {"embed.weight": X, "norm.weight": X[0], "up.weight": X})
    fp.save(folder / "b.safetensors", {"down.weight": X * 2})
    (folder / "config.json").write_text('{"dtype": "float32"}')
    return folder


@pytest.mark.parametrize("scheme", LAYOUTS)
def test_a_model_goes_there_and_back(scheme, model, tmp_path):
    result = run_command(f"quantize {model} {tmp_path}/q --scheme {scheme} --exclude down")
    assert "quantised 1" in result.words and "left 1 (an embedding): embed.weight" in result.words
    assert run_command(f"dequantize {tmp_path}/q {tmp_path}/d").exit_code == 0
    restored = fp.load(tmp_path / "d/a.safetensors")
    assert_same(restored["embed.weight"], X)
    np.testing.assert_allclose(restored["up.weight"], fp.fake_quantize(X, scheme), rtol=1e-6)
    assert json.loads((tmp_path / "d/config.json").read_text()) == {"dtype": "float32"}


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
def test_a_failure_halfway_leaves_everything_whole(failure, model, tmp_path, monkeypatch):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def write_one_shard(path, *rest):
        if path.name.startswith("b"):
            raise failure
        write_arrays(path, *rest)

    command = f"quantize {model} {tmp_path}/q --scheme mxfp4"
    assert [run_command(command).exit_code for _ in range(2)] == [0, 2]
    before = snapshot()
    monkeypatch.setattr(output, "write_arrays", write_one_shard)
    result = run_command(f"{command} --overwrite")
    assert result.exit_code and ("No space left" in result.stderr or "Aborted" in result.stderr)
    assert snapshot() == before


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: b"GGUF" + data, lambda data: b""]
)
def test_truncated_and_foreign_files(damage, model, tmp_path):
    (shard := model / "b.safetensors").write_bytes(damage(shard.read_bytes()))
    result = run_command(f"quantize {model} {tmp_path}/q --scheme nvfp4")
    assert (result.exit_code, "b.safetensors is truncated" in result.stderr) == (2, True)
    assert not (tmp_path / "q").exists()


def test_overwriting_loses_neither_other_files_nor_linked_inputs(model, tmp_path):
    fp.quantize_model(model, tmp_path / "q", "mxfp4")
    (tmp_path / "q/notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="would lose notes"):
        fp.quantize_model(model, tmp_path / "q", "mxfp4", overwrite=True)
    (links := tmp_path / "links").mkdir()
    for file in model.iterdir():
        (links / file.name).symlink_to(file)
    with pytest.raises(ValueError, match="apart from the input"):
        fp.quantize_model(links, model, "mxfp4", overwrite=True)


def test_other_files_are_copied_or_listed(model, tmp_path):
    (model / "pooling").mkdir()
    (model / "pooling/config.json").write_text("{}")
    (model / "projector.pt").write_text("weights")
    assert fp.quantize_model(model, tmp_path / "q", "mxfp4").omitted_files == ["projector.pt"]
    assert (tmp_path / "q/pooling/config.json").read_text() == "{}"
    assert len({file.stat().st_mode for file in (tmp_path / "q").glob("*.*")}) == 1


def test_an_ambiguous_block_size_is_refused(tmp_path):
    weight, scales = np.ones((4, 192), float8_e4m3fn), np.ones((4, 2), np.float32)
    fp.save(tmp_path / "in", {"a.weight": weight, "a.weight_scale": scales})
    with pytest.raises(ValueError, match=r"\(1, 96\) and \(1, 128\) both fit"):
        fp.dequantize_model(tmp_path / "in", tmp_path / "out")


def test_parameters_with_names_like_scales_survive(tmp_path):
    fp.save(tmp_path / "in", {"a.weight": X, "attn.q_scale": X[0], "ls.scales": X[1]})
    fp.quantize_model(tmp_path / "in", tmp_path / "q", "mxfp4")
    fp.dequantize_model(tmp_path / "q", tmp_path / "out")
    assert fp.load(tmp_path / "out").keys() == {"a.weight", "attn.q_scale", "ls.scales"}


def test_a_weight_with_nan_is_named(tmp_path):
    fp.save(tmp_path / "in", {"a.weight": np.full((1, 32), np.nan, bfloat16)})
    for command in f"quantize {tmp_path}/in {tmp_path}/q --scheme mxfp4", f"inspect {tmp_path}/in":
        assert "a.weight holds NaN" in run_command(command).stderr


def test_experts_are_not_written_as_transformers_would_misload_them(tmp_path):
    fp.save(source := tmp_path / "in", {"a.weight": X, "mlp.experts.0.up.weight": X})
    assert fp.quantize_model(source, tmp_path / "q", "mxfp8").converted == {"mxfp8": ["a.weight"]}
    with pytest.raises(ValueError, match="nvfp4 experts"):
        fp.quantize_model(source, tmp_path / "r", "nvfp4")


def test_memory_follows_the_shard_and_not_the_model(tmp_path):
    (tmp_path / "in").mkdir()
    weight = np.ones((512, 512), np.float32)
    for k in range(24):
        fp.save(tmp_path / f"in/{k}.safetensors", {f"l{k}.weight": weight})
    tracemalloc.start()
    fp.quantize_model(tmp_path / "in", tmp_path / "out", "fp8_block")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * weight.nbytes


CAPPED = """
import resource, sys
import fp8ref.cli.models
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + int(sys.argv[1]) * 2**20,) * 2)
fp8ref.cli.main(sys.argv[2:])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's RLIMIT_DATA")
def test_under_a_memory_cap(tmp_path):
    def run(megabytes):
        command = [sys.executable, "-c", CAPPED, str(megabytes), "quantize", "--scheme", "mxfp4"]
        return subprocess.run(
            [*command, tmp_path / "in", tmp_path / "out"],
            capture_output=True,
            text=True,
            # Each thread's stack counts towards the cap.
            preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
        )

    (tmp_path / "in").mkdir()
    for k in range(12):  # 192 MiB in all
        fp.save(tmp_path / f"in/{k}.safetensors", {f"l{k}.weight": np.ones((2048, 2048), "f")})
    starved = run(8)
    assert (starved.returncode, starved.stderr[:20]) == (2, "Error: out of memory")
    assert list(tmp_path.iterdir()) == [tmp_path / "in"]
    assert "quantised 12" in run(64).stdout


@pytest.mark.parametrize("dtype", [float4_e2m1fn, float6_e2m3fn, float8_e3m4])
def test_a_plain_narrow_array_is_not_a_quantised_weight(dtype, tmp_path):
    table = np.array([[1, -1.5, 6]], dtype)
    fp.save(tmp_path / "in", {"a.weight": X, "table": table, "table.bias": X[0]})
    assert [m.tensor for m in fp.inspect_model(tmp_path / "in", "mxfp4")] == ["a.weight"]
    fp.quantize_model(tmp_path / "in", tmp_path / "q", "mxfp4")
    kept = fp.load(tmp_path / "q")["table"]
    assert (kept.dtype, kept.tolist()) == (dtype, [[1, -1.5, 6]])


def test_inspect_says_what_quantize_would_leave(tmp_path):
    conv1d = np.float32([[6, 6 / 64]] * 32)  # exact only if each column has its own scale
    weights = {"h.10.mlp.c_fc.weight": conv1d, "h.2.mlp.experts.0.weight": X}
    fp.save(tmp_path / "in", weights)
    expert, unsafe_expert, layer, _ = fp.inspect_model(tmp_path / "in", ["mxfp4", "mxfp8"])
    assert (expert.left, layer.noise) == (None, 0)
    assert "an expert" in unsafe_expert.left and "Conv1D" in layer.left
    assert "quantize would leave 1 (a Conv1D" in run_command(f"inspect {tmp_path}/in").stdout


def test_histograms_have_four_bins_to_a_binade(tmp_path):
    fp.save(tmp_path / "in", {"a.weight": np.float32([[7, -0.125, 1, 1.125, 0, 2**-40]])})
    (m,) = fp.inspect_model(tmp_path / "in", "mxfp4")
    assert {k: n for k, n in enumerate(m.histogram) if n} == {0: 1, 84: 1, 96: 2, 107: 1}


@pytest.mark.parametrize(
    ("config", "tied"),
    [
        ({"tie_word_embeddings": True}, True),
        ({"architectures": ["GemmaForCausalLM"]}, True),
        ({"architectures": ["LlamaForCausalLM"], "tie_word_embeddings": False}, False),
    ],
)
def test_a_tied_embedding_stays_plain(config, tied, model, tmp_path):
    fp.save(model / "c.safetensors", {"embed_tokens.weight": X})
    (model / "config.json").write_text(json.dumps(config))
    outcome = fp.quantize_model(model, tmp_path / "q", "mxfp8", include="*", exclude="lm_head")
    assert ("embed_tokens.weight" not in outcome.converted["mxfp8"]) == tied


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("inspect owner/name", "hf download owner/name --local-dir name"),
        ("inspect model --exclude own", "try '*own*'"),
        ("quantize model q --scheme mxfp4 --include norm", "left 1 (not a matrix)"),
        ("quantize model/a.safetensors empty --scheme mxfp4", "empty is a folder"),
    ],
)
def test_common_mistakes_get_advice(command, advice, model, monkeypatch):
    monkeypatch.chdir(model.parent)
    (model.parent / "empty").mkdir()
    result = run_command(command)
    assert (result.exit_code, advice in result.stderr) == (2, True)


def test_inspect(tmp_path):
    pytest.importorskip("matplotlib")
    fp.save(tmp_path / "m", {"a.weight": np.float32([[7, 0.125, 1, 0]])})  # MXFP4 gives 6, 0, 1, 0
    result = run_command(f"inspect {tmp_path}/m --scheme mxfp4 --json --plot {tmp_path}/p.png")
    (row,) = json.loads(result.stdout)["tensors"]
    assert (row["clipped"], row["flushed"]) == (0.25, 0.25)
    assert row["snr_db"] == pytest.approx(10 * np.log10((50 + 2**-6) / (1 + 2**-6)))
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "mxfp4 6.00 16.9 25.00% 25.00% 16.9" in run_command(f"inspect {tmp_path}/m").words
    one_scheme = run_command(f"inspect {tmp_path}/m --scheme mxfp4")
    assert "a.weight 16.9 25.00% 25.00%" in one_scheme.words


def tiny_llama(transformers, torch):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 160,
        "intermediate_size": 288,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=50, **sizes))


def assert_same_weights(folder, tmp_path, fp8):
    """Each linear layer's weight, as transformers uses it, is what dequantize gives."""
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    name = "float32" if fp8 else "bfloat16"
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, name))
    loaded(torch.tensor([[1, 2]]))
    outcome = fp.dequantize_model(folder, tmp_path / "plain", name)
    ours, (names,) = fp.load(tmp_path / "plain/model.safetensors"), outcome.converted.values()
    assert len(names) == 7
    for weight in names:
        assert_same(fp.from_torch(loaded.get_parameter(weight)), ours[weight])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scheme", LAYOUTS)
def test_transformers_loads_what_we_write(scheme, tmp_path):
    pytest.importorskip("compressed_tensors")
    tiny_llama(pytest.importorskip("transformers"), pytest.importorskip("torch")).save_pretrained(
        tmp_path / "in"
    )
    fp.quantize_model(tmp_path / "in", tmp_path / "q", scheme)
    assert_same_weights(tmp_path / "q", tmp_path, scheme.startswith("fp8"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("preset", ["FP8_DYNAMIC", "FP8_BLOCK", "MXFP8A16", "MXFP4A16", "NVFP4A16"])
def test_we_read_what_compressed_tensors_writes(preset, tmp_path):
    library, torch = pytest.importorskip("compressed_tensors"), pytest.importorskip("torch")
    quantization = pytest.importorskip("compressed_tensors.quantization")
    llama = tiny_llama(pytest.importorskip("transformers"), torch)
    config = quantization.QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"])
    if preset == "FP8_BLOCK":  # it takes ragged weights, but not ragged activations
        config.config_groups[preset].input_activations = None
    quantization.apply_quantization_config(llama, config)
    for name, parameter in llama.named_parameters():
        if name.endswith("weight_scale"):
            parameter.data = torch.exp2(torch.randint(-8, -4, parameter.shape).float())
        elif name.endswith("global_scale"):
            parameter.data.fill_(1.3)
    compressor = library.ModelCompressor.from_pretrained_model(llama)
    compressor.compress_model(llama)
    llama.save_pretrained(tmp_path / "q")
    compressor.update_config(tmp_path / "q")
    assert_same_weights(tmp_path / "q", tmp_path, preset.startswith("FP8"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_gpt_oss_experts_come_out_as_transformers_lays_them(tmp_path):
    torch = pytest.importorskip("torch")
    mxfp4 = pytest.importorskip("transformers.integrations.mxfp4")
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 256, (2, 64, 2, 16), np.uint8)
    scales = rng.integers(120, 130, (2, 64, 2), np.uint8)
    fp.save(tmp_path / "in.safetensors", {"down_proj_blocks": blocks, "down_proj_scales": scales})
    fp.dequantize_model(tmp_path / "in.safetensors", tmp_path / "out.safetensors", "bfloat16")
    theirs = mxfp4.convert_moe_packed_tensors(torch.from_numpy(blocks), torch.from_numpy(scales))
    assert_same(fp.load(tmp_path / "out.safetensors")["down_proj"], fp.from_torch(theirs))
