import json

import pytest
from support import golden, run_command

import fp8ref as fp


@pytest.mark.parametrize("shards", [2, 7])
@pytest.mark.parametrize(
    ("operation", "keywords"),
    [
        ("e4m3_mul", {}),
        ("e2m1_div", {}),  # with cases left out
        ("e4m3_add", {"rounding": "stochastic", "random_bits": 8, "count": 120_000}),
        ("e2m1_mul", {"rounding": "stochastic", "random_bits": 4, "count": 50_000}),
        ("f32_to_e4m3", {"seed": 3, "count": 150_000}),
        ("e4m3_dot4", {}),
    ],
)
def test_shards_join_to_the_whole(operation, keywords, shards):
    parts = [golden(operation, shard=(i + 1, shards), **keywords) for i in range(shards)]
    assert all(parts)
    assert b"".join(parts) == golden(operation, **keywords)


def test_a_late_shard_of_four_billion_cases():
    lines = golden("f32_to_e4m3", exhaustive=True, shard=f"{2**28}/{2**28}").splitlines()
    assert [int(line.split()[0], 16) for line in lines] == [*range(2**32 - 16, 2**32)]


@pytest.mark.parametrize("name", ["v.txt", "v.memh", "v.csv", "v.npz"])
def test_check_accepts_a_shard(name, tmp_path):
    assert run_command(f"vectors e4m3_mul --shard 2/4 -o {tmp_path / name}").exit_code == 0
    report = fp.check("e4m3_mul", tmp_path / name)
    assert (report.passed, report.cases) == (True, 2**14)
    assert "shard 2/4" in str(report)


def test_a_short_shard_fails(tmp_path):
    fp.write_vectors("e4m3_mul", path := tmp_path / "v.txt", shard=(1, 4))
    assert not json.loads((tmp_path / "v.txt.json").read_text())["exhaustive"]
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "manifest says 16,384" in fp.check("e4m3_mul", path).problems[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shard 0/4", "from 1 to n"),
        ("--shard 5/4", "from 1 to n"),
        ("--shard 2", "such as 2/8"),
        ("--shard 1/257", "too few"),
        ("--shard 1/2 --style coe", "ROM"),
    ],
)
def test_bad_shards(options, message, tmp_path):
    result = run_command(f"vectors e2m1_mul {options} -o {tmp_path / 'v.txt'}")
    assert result.exit_code == 2
    assert message in result.output
    assert not [*tmp_path.iterdir()]
