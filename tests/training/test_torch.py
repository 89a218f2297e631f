import copy
import inspect
import io
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from recorded import assert_same_values, recording, varied

import fp8ref as fp
from fp8ref.recipes.unit_scaling import FPFormat

torch = pytest.importorskip("torch")
ft = pytest.importorskip("fp8ref.torch")
nn, F = torch.nn, torch.nn.functional
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def through(x, dtype):
    """torch's own cast, with the gradient passed straight through."""
    return x + (x.to(dtype).to(x.dtype) - x).detach()


def gradient_through(x, dtype):
    x.register_hook(lambda gradient: gradient.to(dtype).to(gradient.dtype))
    return x


def run(model, x):
    """The output and every gradient."""
    x = x.detach().requires_grad_()
    y = model(x)
    weights = torch.linspace(-1, 2, y.numel(), dtype=y.dtype).view(y.shape)
    return y, *torch.autograd.grad(y, [x, *model.parameters()], weights)


def all_equal(got, expected):
    return all(torch.equal(a, b) for a, b in zip(got, expected, strict=True))


class Block(nn.Module):
    """Nested and functional calls, keyword operands, a positional mask and an in-place ReLU."""

    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(8, 24), nn.ReLU(inplace=True))
        self.weight = nn.Parameter(torch.randn(4, 8))

    def forward(self, x):
        q, k, v = self.inner(x).chunk(3, -1)
        mixed = F.scaled_dot_product_attention(q, k, v, torch.ones(5, 5, dtype=bool).tril())
        return F.linear(mixed, weight=self.weight) @ self.weight


class BlockByHand(Block):
    def forward(self, x):
        first = self.inner[0]
        hidden = F.linear(through(x, E4M3), through(first.weight, E4M3), first.bias)
        q, k, v = (through(t, E4M3) for t in gradient_through(hidden, E5M2).relu().chunk(3, -1))
        mixed = F.scaled_dot_product_attention(q, k, v, torch.ones(5, 5, dtype=bool).tril())
        mixed = through(gradient_through(mixed, E5M2), E4M3)
        return gradient_through(F.linear(mixed, through(self.weight, E4M3)), E5M2) @ self.weight


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_each_direction_quantises_only_its_own(dtype):
    x = torch.randn(6, 7).to(dtype).T.requires_grad_()
    gradient = torch.randn(7, 1).to(dtype).expand(7, 6)
    y = ft.quantize_forward(x, "e4m3")
    assert all_equal([y, *torch.autograd.grad(y, x, gradient)], [x.to(E4M3).to(dtype), gradient])
    y = ft.quantize_backward(x, "e5m2")
    assert all_equal([y, *torch.autograd.grad(y, x, gradient)], [x, gradient.to(E5M2).to(dtype)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_simulation_equals_the_casts_written_out(dtype):
    block, by_hand, x = (
        Block().to(dtype),
        BlockByHand().to(dtype),
        torch.randn(2, 5, 8, dtype=dtype),
    )
    by_hand.load_state_dict(block.state_dict())
    before, simulated = run(block, x), ft.simulate_format(block, "e4m3", "e5m2")
    assert all_equal(run(simulated, x), run(by_hand, x))
    assert ft.quantized_calls(simulated) == {"": ["linear", "attention"], "inner.0": ["linear"]}
    assert all_equal(run(block, x), before) and simulated.weight is not block.weight
    assert list(simulated.state_dict()) == list(block.state_dict())
    assert inspect.signature(simulated.forward) == inspect.signature(block.forward)


class Products(torch.utils._python_dispatch.TorchDispatchMode):
    """Records the operands of every matrix product that really runs."""

    def __init__(self):
        super().__init__()
        self.operands = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func in (
            torch.ops.aten.mm.default,
            torch.ops.aten.addmm.default,
            torch.ops.aten.bmm.default,
        ):
            self.operands.append([operand.detach().numpy().copy() for operand in args[-2:]])
        return func(*args, **kwargs or {})


def on_grid(x, dtype):
    return np.array_equal(x, x.astype(dtype).astype(x.dtype)) and len(np.unique(x)) > 8


def test_every_product_of_simulate_fp8_has_operands_on_the_fp8_grid():
    model = ft.simulate_fp8(nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8)))
    with Products() as products:
        run(model, torch.randn(9, 8) * torch.logspace(-1, 3, 9)[:, None])
    forward, backward = products.operands[:2], products.operands[2:]
    assert abs(forward[0][0]).max() == 240 and len(backward) == 4
    assert all(on_grid(x, ml_dtypes.float8_e4m3fnuz) for pair in forward for x in pair)
    for gradient, saved in backward:
        assert on_grid(gradient, ml_dtypes.float8_e5m2fnuz)
        assert on_grid(saved, ml_dtypes.float8_e4m3fnuz)


def test_every_product_of_a_delayed_layer_has_operands_on_the_scaled_grid():
    layer, x = ft.DelayedScalingLinear(8, 16), torch.randn(9, 8)
    for _ in range(3):
        scales = [q.scale.item() for q in (layer.inputs, layer.kernel, layer.outputs_grad)]
        with Products() as products:
            run(layer, x)
    (inputs, kernel), (gradient, _), _ = products.operands
    formats = [ml_dtypes.float8_e4m3fn] * 2 + [ml_dtypes.float8_e5m2]
    for operand, scale, dtype in zip([inputs, kernel, gradient], scales, formats, strict=True):
        elements = (operand / scale).astype(dtype).astype(np.float32)
        assert scale < 0.01 and np.array_equal(elements * np.float32(scale), operand)


def test_random_bits_follow_manual_seed_and_options_are_kept():
    block, x = Block(), torch.randn(2, 5, 8)
    simulated, runs = ft.simulate_fp8(block), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append(run(simulated, x))
    assert all_equal(runs[0], runs[1]) and not all_equal(runs[0], runs[2])
    nearest = ft.simulate_format(simulated, FPFormat(4, 3, "nearest"), FPFormat(5, 2, "nearest"))
    assert all_equal(run(nearest, x), run(nearest, x))
    assert abs(FPFormat(4, 3).quantise(torch.full([100_000], 1.03)).mean() - 1.03) < 1e-3


@pytest.mark.parametrize("scheme", ["mxfp4", "nvfp4"])
def test_block_schemes_lie_along_the_summed_axis(scheme):
    class Both(nn.Linear):
        def forward(self, x):
            return torch.stack([super().forward(x), torch.addmm(self.bias, x, self.weight)])

    layer, x = Both(64, 64), torch.randn(3, 64)
    w = layer.weight.detach()
    q, rows, columns = (torch.from_numpy(fp.fake_quantize(t.numpy(), scheme)) for t in (x, w, w.T))
    expected = torch.stack([q @ rows.T, q @ columns.T]) + layer.bias
    torch.testing.assert_close(ft.simulate_format(layer, scheme, scheme)(x), expected)


@pytest.mark.parametrize("training", [True, False])
def test_torchs_own_attention_is_opened_up(training):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True).train(training)
    simulated = ft.simulate_fp8(layer)
    with torch.set_grad_enabled(training), Products() as products:
        simulated(torch.randn(2, 5, 8))
    assert ft.quantized_calls(simulated)["self_attn"] == ["linear", "attention"]
    assert len(products.operands) == 4
    assert all(on_grid(x, ml_dtypes.float8_e4m3fnuz) for pair in products.operands for x in pair)


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("kind", ["module", "function", "delayed"])
def test_activation_checkpointing_changes_nothing(reentrant, kind):
    class Checkpointed(nn.Module):
        def __init__(self):
            super().__init__()
            linear = ft.DelayedScalingLinear if kind == "delayed" else nn.Linear
            self.layers = nn.Sequential(linear(8, 8), nn.Tanh(), linear(8, 8))

        def function(self, x):
            return F.linear(F.linear(x, self.layers[0].weight).tanh(), self.layers[2].weight)

        def forward(self, x, saving):
            work = self.function if kind == "function" else self.layers
            checkpoint = torch.utils.checkpoint.checkpoint
            return checkpoint(work, x, use_reentrant=reentrant) if saving else work(x)

    model = Checkpointed() if kind == "delayed" else ft.simulate_fp8(Checkpointed())
    if kind == "function":
        with pytest.raises(RuntimeError, match="checkpoint a module"):
            model(torch.ones(8, requires_grad=True), saving=True)
        return
    results = []
    for saving in (False, True):
        trained = copy.deepcopy(model)
        torch.manual_seed(1)
        for step in range(4):
            x = (torch.randn(5, 8) * 2**step).requires_grad_()
            trained(x, saving).square().sum().backward()
        results.append([x.grad, trained.layers[2].weight.grad, *trained.state_dict().values()])
    assert all_equal(*results)


def checkpointed(layer):
    return lambda x: torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)


def weight_gradients(layer, call):
    """Over steps whose inputs grow, so that a wrong scale clips them."""
    gradients = []
    for x in (1.0, 96.0, 5.0, 700.0):
        gradients += torch.autograd.grad(call(torch.tensor([x])).sum(), layer.weight)
    return [*gradients, *layer.state_dict().values()]


@pytest.mark.parametrize("inputs", [(96.0, 1.0), (1.0, 1.0)])
def test_a_checkpoint_cannot_silently_repeat_an_earlier_call(inputs):
    call = checkpointed(ft.DelayedScalingLinear(1, 1, bias=False, rule="tensorflow"))
    with pytest.raises(RuntimeError, match="only the last call"):
        sum(call(torch.tensor([x])) for x in inputs).backward()


def test_a_delayed_gradient_can_be_differentiated_again():
    x = torch.tensor([3.0], requires_grad=True)
    y = ft.DelayedScaling("e5m2", backward=True, scale=1).eval()(x) ** 2
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    assert (slope.item(), torch.autograd.grad(slope, x)[0].item()) == (6, 2)


def test_a_delayed_layer_can_start_on_the_meta_device():
    layer = ft.DelayedScalingLinear(2, 2, device="meta").to_empty(device="cpu")
    for buffer in layer.buffers():
        buffer.fill_(7)
    layer.reset_parameters()
    assert layer.kernel.scale == 1 and not layer.kernel.amax_history.any()


def test_addmm_by_a_computed_weight_is_a_linear_layer():
    class Conv1D(nn.Module):
        weight = property(lambda self: torch.full([1, 1], 0.3))

        def forward(self, x):
            return torch.addmm(torch.zeros(1), x, self.weight)

    assert ft.simulate_format(Conv1D(), "e4m3", "e5m2")(torch.ones(1, 1)) == 0.3125


def test_a_replica_is_refused():
    with pytest.raises(TypeError, match="DistributedDataParallel"):
        ft.simulate_fp8(nn.Linear(1, 1))._replicate_for_data_parallel()


def test_an_error_leaves_other_modules_unquantised():
    layer, x = nn.Linear(8, 4), torch.randn(8)
    before = layer(x)
    with pytest.raises(RuntimeError):
        ft.simulate_fp8(layer)(torch.ones(3))
    assert torch.equal(layer(x), before)


def test_copies_and_pickles_are_their_own(monkeypatch):
    simulated, x = ft.simulate_format(nn.Linear(8, 4, bias=False), "e4m3", "e5m2"), torch.randn(8)
    torch.save(simulated, file := io.BytesIO())
    expected, duplicate = simulated(x), copy.deepcopy(simulated)
    nn.init.zeros_(simulated.weight)
    assert torch.equal(duplicate(x), expected)
    monkeypatch.setattr(ft.operators, "_REGISTERED", {})  # as in another process
    assert torch.equal(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x), expected)


def test_the_delayed_layer_is_keras_dense():
    dense = recording("keras_dense")
    layer = ft.DelayedScalingLinear(6, 4, history=3)
    layer.weight.data, layer.bias.data = torch.tensor(dense("w").T), torch.tensor(dense("b"))
    for step in range(8):
        x = torch.tensor(dense("x")[step], requires_grad=True)
        y = layer(x)
        dx, dw = torch.autograd.grad(y, [x, layer.weight], torch.tensor(dense("g")[step]))
        for got, key in [(y.detach(), "y"), (dx, "dx"), (dw.T, "dw")]:
            expected = dense(key)[step]
            np.testing.assert_allclose(got, expected, rtol=0, atol=1e-6 * abs(expected).max())
        for name, state in list(layer.state_dict().items())[2:]:
            assert_same_values(state.numpy(), dense(name.replace(".", "_"))[step])


def test_delayed_state_restores_stays_float32_and_rests_in_evaluation():
    layer, x = ft.DelayedScalingLinear(8, 4, history=4), torch.randn(3, 8)
    for _ in range(3):
        run(layer, x)
    state = [buffer.clone() for buffer in layer.buffers()]
    run(layer.bfloat16().eval(), x.bfloat16())
    assert all_equal(layer.buffers(), state) and layer.inputs.scale.dtype == torch.float32
    restored = ft.DelayedScalingLinear(8, 4, dtype=torch.bfloat16, history=4)
    restored.load_state_dict(layer.state_dict())
    assert all_equal(run(restored, x.bfloat16()), run(layer, x.bfloat16()))


def test_cpu_tensors_are_not_copied(monkeypatch):
    seen, call = [], fp.Cast.__call__

    def spy(cast, x, *rest):
        seen.extend([x.ctypes.data, (results := call(cast, x, *rest)).ctypes.data])
        return results

    monkeypatch.setattr(fp.Cast, "__call__", spy)
    for x in (torch.randn(4, 6), torch.randn(4, 6).bfloat16().T):
        y = ft.quantize_forward(x, "e4m3")
        assert seen[-2:] == [x.data_ptr(), y.data_ptr()]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_tensors_give_the_same_bits():
    x, results = torch.from_numpy(varied((5, 64))).T, []
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        results.append(ft.quantize_forward(x.to(device), "e4m3", rounding="stochastic"))
    assert results[1].is_cuda and torch.equal(results[0], results[1].cpu())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch's, about its own code
class TestCompiled:
    def test_functions(self):
        e5m2 = FPFormat(5, 2, "nearest")

        def function(x):
            y = ft.quantize_backward(x, e5m2)
            return ft.quantize_forward(y.T, "mxfp4", scale_rule="rceil") * 0.3

        x = torch.randn(40, 3, requires_grad=True)
        outputs = [f(x) for f in (function, torch.compile(function, fullgraph=True))]
        assert all_equal(*([y, *torch.autograd.grad(y.sum(), x)] for y in outputs))

    @pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
    def test_a_simulated_module(self, backend):
        simulated, x = ft.simulate_fp8(Block()), torch.randn(2, 5, 8)
        compiled, runs = (
            torch.compile(copy.deepcopy(simulated), backend=backend, fullgraph=True),
            [],
        )
        for model in (simulated, compiled, compiled):
            torch.manual_seed(1)
            runs.append(run(model, x))
        assert all_equal(runs[1], runs[2]) and not all_equal(runs[1], run(compiled, x))
        if backend != "inductor":  # which may draw in another order
            torch.testing.assert_close(runs[0], runs[1])
        nearest = ft.simulate_format(Block(), "e4m3", "e5m2")
        torch.testing.assert_close(run(torch.compile(nearest, backend=backend), x), run(nearest, x))
        assert len(ft.quantized_calls(compiled)) == 2

    @pytest.mark.filterwarnings("ignore:The .grad attribute")  # Dynamo's, at any graph break
    def test_torchs_own_attention(self):
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
        simulated, x = ft.simulate_format(layer, "e4m3", "e5m2"), torch.randn(2, 5, 8)
        compiled = torch.compile(simulated, backend="aot_eager")
        torch.testing.assert_close(run(compiled, x), run(simulated, x))

    @pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
    @pytest.mark.parametrize("outside", [True, False])
    def test_the_delayed_layer_in_a_checkpoint(self, backend, outside):
        layer = ft.DelayedScalingLinear(1, 1, bias=False, rule="tensorflow")
        twin, compile = copy.deepcopy(layer), partial(torch.compile, backend=backend)
        call = compile(checkpointed(twin)) if outside else checkpointed(compile(twin))
        assert all_equal(weight_gradients(twin, call), weight_gradients(layer, layer))

    def test_the_delayed_layer(self):
        layer = ft.DelayedScalingLinear(8, 4, history=2)
        compiled = torch.compile(copy.deepcopy(layer), fullgraph=True)
        for step in range(5):
            x = torch.randn(3, 8) * 2**step
            torch.testing.assert_close(run(compiled, x), run(layer, x))
            assert all_equal(compiled.state_dict().values(), layer.state_dict().values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "linears"), [("llama", 7), ("gpt2", 4), ("falcon", 4), ("mixtral", 6)]
)
def test_a_hugging_face_transformer(family, linears):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"num_key_value_heads": 2} if family == "mixtral" else {}
    config = transformers.AutoConfig.for_model(family, intermediate_size=64, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    simulated, tokens = ft.simulate_fp8(model), torch.randint(1000, (2, 9))
    loss = simulated(tokens, labels=tokens).loss
    loss.backward()
    assert 0 < abs(loss - model(tokens, labels=tokens).loss) < 0.1
    assert all(p.grad.isfinite().all() for p in simulated.parameters())
    kinds = [kind for kinds in ft.quantized_calls(simulated).values() for kind in kinds]
    assert (kinds.count("linear"), kinds.count("attention")) == (2 * linears + 1, 2)
    assert simulated.generate(tokens, max_new_tokens=2, min_new_tokens=2).shape == (2, 11)
