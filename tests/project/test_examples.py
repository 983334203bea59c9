"""The short examples, against plain Python."""

import itertools
import runpy
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import ROOT, contents


@pytest.fixture
def example(device, monkeypatch):
    """Runs one as a script, and gives what it defined."""
    monkeypatch.setenv("CUHASH_DEVICE", device)

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")

    return run


def test_relabelling_a_subgraph(example):
    ran = example("relabel_subgraph.py")
    order = dict.fromkeys([*ran["seeds"].tolist(), *ran["edges"].ravel().tolist()])
    assert ran["nodes"].tolist() == list(order)
    assert_array_equal(ran["nodes"][ran["local_edges"]], ran["edges"])


def test_the_click_model_beats_modulo_hashing(example, traced, device):
    if (device == "cuda") != traced.cuda.is_available():
        pytest.skip("the example takes a GPU whenever torch has one")
    ours, by_modulo = example("click_model.py", 200)["losses"].values()
    assert ours < by_modulo - 0.01 < np.log(2)


def test_voxel_neighbours(example):
    points = np.random.default_rng(1).standard_normal((3000, 3))
    voxels, voxel_of_point, neighbours = example("voxel_neighbours.py")["voxelise"](points, 0.3)
    assert_array_equal(voxels[voxel_of_point], np.floor(points / 0.3))
    ids = {tuple(voxel): number for number, voxel in enumerate(voxels.tolist())}
    offsets = list(itertools.product((-1, 0, 1), repeat=3))
    assert len(ids) == len(voxels)
    assert neighbours.tolist() == [[ids.get(tuple(v + o), -1) for o in offsets] for v in voxels]


@pytest.mark.parametrize("k", [1, 32])
def test_counting_kmers(example, tmp_path, capsys, k):
    random = "".join(np.random.default_rng(0).choice(list("ACGTN"), 3000, p=[0.2475] * 4 + [0.01]))
    records = ["T" * 60 + "t" * 60, random, "ACG", "A" * 40]
    lines = [[">ACGT", *(r[at : at + 17] for at in range(0, len(r), 17)), ""] for r in records]
    path = tmp_path / "reads.fasta"
    path.write_text("\r\n".join(itertools.chain(*lines)))
    windows = [r[at : at + k].upper() for r in records for at in range(len(r) - k + 1)]
    expected = Counter(window for window in windows if "N" not in window)
    ran = example("count_kmers.py", path, k)
    assert f"{expected['T' * k]}  {'T' * k}" in capsys.readouterr().out
    counted = contents(ran["count_kmers"](path, k, chunk_bytes=20))
    assert {ran["spelled"](key, k): count for key, count in counted.items()} == expected
    assert 4**k - 1 in counted


def test_a_resumed_run_matches_an_unbroken_one(example, traced, device):
    if (device == "cuda") != traced.cuda.is_available():
        pytest.skip("the example takes a GPU whenever torch has one")
    ran = example("compiled_training.py")
    resumed, (unbroken, optimizer) = ran["model"], ran["start"]()
    with traced.compiler.set_stance("force_eager"):
        ran["train"](unbroken, optimizer, range(ran["STEPS"]))
    ids = traced.cat([ran["batch"](step)[0] for step in range(ran["STEPS"])])
    assert contents(resumed.counts) == Counter(ids.tolist())
    assert resumed.vocabulary.keys().tolist() == unbroken.vocabulary.keys().tolist()
    traced.testing.assert_close(resumed.scores.weight, unbroken.scores.weight, atol=0.01, rtol=0)


def test_a_report_from_parquet(example):
    pytest.importorskip("pyarrow")
    ran = example("parquet_report.py")
    sales, shops, found = (ran[name].to_pandas() for name in ("sales", "shops", "result"))
    ways = {
        "revenue": ("price", "sum"),
        "mean_price": ("price", "mean"),
        "customers": ("customer", "nunique"),
    }
    daily = sales.groupby(["shop", "day"], dropna=False).agg(**ways).reset_index()
    found = found.sort_values(["shop", "day"], ignore_index=True)
    pd.testing.assert_frame_equal(found, daily.merge(shops, "left", "shop"))


def test_deduplicating_documents(example):
    ran = example("deduplicate_documents.py", 3)
    (by_set, set_bytes), (by_filter, filter_bytes) = ran["results"].values()
    assert by_set == list(dict.fromkeys(itertools.chain(*ran["batches"](3))))
    assert 0.999 * len(by_set) < len(by_filter) == len(set(by_filter) & set(by_set))
    assert set_bytes > 20 * filter_bytes
