"""The script behind `make demo`."""

from collections import Counter

from support import ROOT, run_python

DEMO = ROOT / "examples" / "count_ngrams.py"


def test_the_demo_counts_files_and_folders(device, tmp_path):
    texts = [b"abcdefgh" * 50 + bytes(20) + b"\xff" * 12, b"short", b"[bold]the quick brown fox"]
    (tmp_path / "a folder").mkdir()
    for name, text in zip(["one", "a folder/two", "a folder/three"], texts, strict=True):
        (tmp_path / name).write_bytes(text)
    counts = Counter(text[i : i + 8] for text in texts for i in range(len(text) - 7))
    finished = run_python(DEMO, tmp_path / "one", tmp_path / "a folder", CUHASH_DEVICE=device)
    assert finished.returncode == 0, finished.stderr
    assert f"Distinct, exact:     {len(counts)}\n" in finished.stdout
    assert "50  b'abcdefgh'" in finished.stdout
    assert "NumPy agrees" in finished.stdout


def test_the_demo_names_a_missing_file(tmp_path):
    finished = run_python(DEMO, tmp_path / "absent.txt")
    assert finished.returncode == 2
    assert "absent.txt" in finished.stderr
    assert "Traceback" not in finished.stderr
