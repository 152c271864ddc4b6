"""The C that a graph becomes computes what torch does, and touches no other memory."""

import math
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from lit_rl.graphs.agreement import agree
from lit_rl.graphs.c import compiler, library, source
from lit_rl.graphs.c.formulas import C_TYPES
from lit_rl.graphs.c.rewrites import rewrite
from lit_rl.graphs.graph import Unsupported
from lit_rl.graphs.runner import Runner
from lit_rl.graphs.tracing import trace
from tests.graphs.operations import ALONG_AXES, ELEMENTS, GROUPS, all_of

pytestmark = pytest.mark.skipif(not compiler.find_compiler(), reason="needs a C compiler")

LAYOUTS = ("dense", "transposed", "spaced")
SIZES = st.sampled_from([1, 2, 3, 5, 8, 13, 17, 33, 70])
CASES = st.tuples(SIZES, SIZES, st.tuples(*[st.sampled_from(LAYOUTS)] * 3))
ODD = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-42, 3e38, -3e38, 88.7, -100.0, 1.0, -1.0]


def few(count):
    return settings(max_examples=count, phases=[Phase.explicit, Phase.generate])


def in_c(function, *inputs):
    graph, state = trace(function, inputs, rewrite)
    return Runner(library.compiled(graph), state)


def laid_out(operations, rows, columns, layouts):
    """The operations as one function, its results' names, and inputs that it takes views of."""
    function, names = all_of(operations)
    views = {"dense": lambda x: x, "transposed": lambda x: x.T, "spaced": lambda x: x[1:, 1::2]}
    shapes = {"dense": (rows, columns), "transposed": (columns, rows)}
    a, b, index = (shapes.get(one, (rows + 1, 2 * columns)) for one in layouts)
    function.views = [views[one] for one in layouts]
    return function, names, [torch.randn(a), torch.randn(b), torch.randint(columns, index)]


def assert_same_results(function, names, inputs, run):
    for name, ours, torchs in zip(names, run(*inputs), function(*inputs), strict=True):
        assert_close(
            ours, torchs, rtol=2e-4, atol=2e-5, equal_nan=True, msg=lambda m, n=name: n + m
        )


@pytest.mark.parametrize("group", GROUPS)
@few(2)
@example(case=(13, 33, ("spaced", "transposed", "dense")))
@given(case=CASES)
def test_every_operation_gives_torchs_result_on_any_shape_and_strides(group, case):
    function, names, inputs = laid_out(GROUPS[group], *case)
    assert_same_results(function, names, inputs, in_c(function, *inputs))


@pytest.mark.parametrize("operations", [ELEMENTS, ALONG_AXES], ids=["elements", "along axes"])
def test_nan_and_infinity_come_through(operations):
    function, names, inputs = laid_out(operations, 12, 12, ["dense"] * 3)
    run, odd = in_c(function, *inputs), torch.tensor(ODD)
    if operations is ELEMENTS:  # every pair
        inputs[:2] = odd.expand(12, 12).clone(), odd[:, None].expand(12, 12).clone()
    else:
        inputs[0][2, 3], inputs[0][5, 9], inputs[0][7, 0] = ODD[:3]
    for name, ours, torchs in zip(names, run(*inputs), function(*inputs), strict=True):
        if name in ("broadcast", "in place", "powers", "shifted"):  # one rounding may overflow
            ours, torchs = ours[[0, 1, 2, 3, -1]][:, :4], torchs[[0, 1, 2, 3, -1]][:, :4]
        assert_close(
            ours, torchs, rtol=2e-4, atol=2e-5, equal_nan=True, msg=lambda m, n=name: n + m
        )


def test_our_own_functions_are_good_to_the_last_few_bits():
    names = ["exp", "expm1", "tanh", "log", "log1p", "erf"]
    sizes = torch.logspace(-44, 38, 20_000, dtype=torch.float64)
    x = torch.cat([sizes, -sizes, torch.linspace(-104, 89, 40_000), torch.randn(20_000)]).float()
    results = in_c(lambda x: [getattr(x, name)() for name in names], x)(x)
    for name, ours in zip(names, results, strict=True):
        exact = getattr(x.double(), name)().float()
        assert_close(
            ours, exact, rtol=8e-7, atol=1e-44, equal_nan=True, msg=lambda m, n=name: n + m
        )


def products(a, b):
    pairs = (a, b), (a.mT.contiguous().mT, b.mT.contiguous().mT), (a[:, ::2, 1:], b[:, 1:, ::3])
    return [x @ y for x, y in (*pairs, (pairs[1][0], b[..., :5]))]


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_products_are_right_at_each_vector_width_and_with_any_number_of_threads(lanes, monkeypatch):
    monkeypatch.setattr(compiler, "FLAGS", f"{compiler.FLAGS} -DLANES={lanes}")
    a, b = torch.randn(2, 43, 301), torch.randn(2, 301, 87)
    graph, state = trace(products, [a, b], rewrite)
    alone, shared = (Runner(library.compiled(graph, n), state)(a, b) for n in (1, 2))
    assert_close(alone, products(a, b), rtol=1e-4, atol=1e-4)
    assert_close(shared, alone, rtol=0, atol=0)


def run_under_sanitizer(function, inputs, monkeypatch, shorten=0):
    """With each buffer in an allocation of its own, of its exact size."""
    monkeypatch.setattr(source, "places_in_scratch", lambda *_: ({}, {}))
    graph, state = trace(function, inputs, rewrite)
    code, made = library.code_of(graph)
    values = dict(zip([one.buffer for one in graph.inputs], inputs, strict=True))
    values |= dict(zip(graph.state, state, strict=True)) | made.numbers
    kinds = {view.buffer: view.dtype for call in graph.calls for view in call.results if view}
    lines = []
    for buffer, dtype in (kinds | made.buffers).items():
        size = values[buffer].numel() - shorten if buffer in values else graph.sizes[buffer]
        lines.append(f"{C_TYPES[dtype]} *b{buffer} = calloc({size}, {dtype.itemsize});")
        if buffer in values:
            Path(f"b{buffer}").write_bytes(values[buffer].numpy().tobytes())
            lines.append(f'load(b{buffer}, {size * dtype.itemsize}, "b{buffer}");')
    load = 'void load(void *to, long n, char *f) { FILE *in = fopen(f, "rb"); fread(to, 1, n, in); fclose(in); }'  # noqa: E501
    main = "\n".join(["int main(void) { int fault = 0, threads = 1;", *lines, *made.calls, "}"])
    kernels = code.partition("#ifdef _WIN32")[0]
    Path("main.c").write_text(f"#include <stdio.h>\n#include <stdlib.h>\n{kernels}{load}\n{main}")
    subprocess.run(["gcc", "-w", "-fsanitize=address", "main.c", "-o", "main", "-lm"], check=True)
    return subprocess.run("./main", capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc's address sanitizer")
@pytest.mark.parametrize("group", GROUPS)
@few(2)
@given(case=CASES.filter(lambda case: min(case[:2]) > 2))
def test_no_operation_touches_memory_outside_its_buffers(group, case):
    function, _, inputs = laid_out(GROUPS[group], *case)
    with pytest.MonkeyPatch.context() as monkeypatch:
        done = run_under_sanitizer(function, inputs, monkeypatch)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc's address sanitizer")
@pytest.mark.parametrize("shorten", [0, 1])
def test_the_sanitizer_passes_products_and_would_see_one_element_too_many(shorten, monkeypatch):
    inputs = [torch.randn(2, 7, 301), torch.randn(2, 301, 37)]
    done = run_under_sanitizer(products, inputs, monkeypatch, shorten)
    assert (done.returncode != 0) == (b"heap-buffer-overflow" in done.stderr) == bool(shorten)


@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_an_index_out_of_range_is_an_error_as_in_torch(index):
    x, at = torch.randn(3), torch.tensor([0])
    run = in_c(lambda x, at: [x.gather(0, at), x.scatter_add(0, at, x)], x, at)
    with pytest.raises(IndexError):
        run(x, torch.tensor([index]))


def test_a_graph_draws_the_numbers_that_torch_would_and_fails_on_a_nan_chance():
    def draws(x):
        noise = torch.randn_like(x), torch.rand(5), torch.randint_like(x, 9)
        return [*noise, torch.multinomial(x.exp(), 1), torch.dropout(x, 0.5, True)]

    run, results = in_c(draws, x := torch.randn(30, 4)), []
    for function in (run, draws):
        torch.manual_seed(3)
        results.append([*function(x), torch.rand(1)])
    assert_close(*results)
    with pytest.raises(FloatingPointError):
        run(x * math.nan)


def test_state_is_changed_in_place_by_a_run_and_not_by_tracing():
    weights = torch.ones(2, 4)
    run = in_c(lambda x: [weights[1].mul_(x).sum()], x := torch.full((4,), 2.0))
    assert weights.sum() == 8 and [float(run(x)[0]) for _ in "12"] == [8, 16]
    assert weights.tolist() == [[1] * 4, [4] * 4]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.cumsum(0),
        lambda x: x.bfloat16() * 2,
        lambda x: x.div(2, rounding_mode="floor"),
        lambda x: x.round(decimals=1),
        lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
        lambda x: torch.selu(x),
        lambda x: x[torch.randperm(3)],
    ],
)
def test_what_has_no_c_is_named_and_not_approximated(function):
    with pytest.raises(Unsupported, match="it uses"):
        in_c(lambda x: [function(x)], torch.randn(3))


def test_a_number_is_no_part_of_the_code_so_another_value_needs_no_compiler():
    x = torch.randn(3)
    graphs = [trace(lambda x, n=n: [x * n + 2 * n], [x], rewrite)[0] for n in (0.5, 0.9)]
    first, second = map(library.compiled, graphs)
    assert first.path == second.path
    assert_close(Runner(second, [])(x)[0], x * 0.9 + 1.8)


def test_a_chain_of_operations_is_one_loop_with_nothing_stored():
    graph, _ = trace(lambda x: [((x * 2).exp() + x).tanh()], [torch.randn(4, 9)], rewrite)
    made = source.Source(graph, portable=False)
    assert len(made.calls) == 1 and not made.scratch


@pytest.mark.parametrize("error, passes", [(0, True), (0.01, False), (math.nan, False)])
def test_the_check_sees_an_error_of_a_hundredth_of_a_small_step(error, passes):
    weights, x = torch.randn(64), torch.randn(64)

    def step(x, rate=1e-3):
        weights.sub_(rate * x)
        return [x * 2]

    before = weights.clone()
    assert agree(step, lambda x: step(x, 1e-3 * (1 + error)), [x], [weights]) == passes
    assert torch.equal(weights, before)


def test_the_check_forgives_a_threshold_that_rounding_tips():
    x = torch.tensor([0.3, 0.9])
    assert agree(lambda x: [(x >= 0.3) * x], lambda x: [(x > 0.3) * x], [x], [])
    assert not agree(lambda x: [(x >= 0.29) * x], lambda x: [(x > 0.3) * x], [x], [])
