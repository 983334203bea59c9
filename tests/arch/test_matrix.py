"""A user's matrix: what it overrides, how it may be typed, and what is refused."""

import pytest

import cuhash
from cuhash.arch._matrix import load_matrix


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "my matrix.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def summary(matrix):
    return {str(t.target): (t.tier, *t.atomics) for t in cuhash.plan(matrix).targets}


def test_the_packaged_matrix_covers_every_card():
    plan = cuhash.plan()
    assert plan == cuhash.plan(arch="all")
    for card in [
        50,
        52,
        53,
        60,
        61,
        62,
        70,
        72,
        75,
        80,
        86,
        87,
        88,
        89,
        90,
        100,
        103,
        110,
        120,
        121,
    ]:
        assert str(plan.select(card).target) == f"sm_{card}"
    assert plan.select("13.0").target.is_ptx


@pytest.mark.parametrize(
    "text",
    [
        'targets = ["sm_52", "sm_86"]',
        'targets = "5.2;8.6"',
        "targets = [5.2, 8.6]",
        'targets = ["52-real, 86-REAL", ""]',
        '\ufeffVersion = "1"\r\nTARGETS = "5.2 8.6"\r\n',
    ],
)
def test_targets_alone_make_a_whole_matrix(write, text):
    assert summary(write(text)) == {
        "sm_52": ("pre_pascal", "cas"),
        "sm_86": ("volta_plus", "cas", "atomic_ref"),
    }
    assert load_matrix(write(text)).modules == load_matrix().modules


def test_a_tier_keeps_the_keys_that_are_not_named(write):
    found = summary(
        write('[tiers.Volta-Plus]\natomics = "Atomic_Ref, cas"\n[tiers.pascal]\nmax = 6.2')
    )
    assert found.keys() == summary(None).keys()
    assert found["sm_70"] == ("volta_plus", "atomic_ref", "cas")
    assert found["sm_62"] == ("pascal", "cas", "atomic_ref")


def test_arch_replaces_the_targets_before_they_are_checked(write):
    plan = cuhash.plan(write("[tiers.volta_plus]\nmin = 7.5"), arch="8.0")
    assert [str(planned.target) for planned in plan.targets] == ["sm_80"]


OWN = '[[modules]]\nsource = "k.cu"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('target = "8.6"', "target: unknown key. Did you mean targets?"),
        ("[tiers.ampere]", "tiers.ampere: unknown key. Use one of pre_pascal"),
        (
            '[tiers.pascal]\natomic = "cas"',
            "tiers.pascal.atomic: unknown key. Did you mean atomics?",
        ),
        ('targets = "8.6"\nTargets = "9.0"', "Targets: given twice"),
        ('targets = ["8.6a"]', "targets: '8.6a'"),
        ("targets = []", "targets: the architecture list is empty"),
        ("targets = [[8.6]]", "targets: holds a list"),
        ("targets = [8.10]", "targets: '8.10'"),
        ("[tiers.volta_plus]\nmin = 7.5", "targets: sm_70 is in no tier. Leave it out"),
        ("[tiers.pascal]\nmax = 7.0", "tiers.volta_plus: overlaps tiers.pascal from 7.0. Change"),
        ("[tiers.pascal]\nmax = 5.2", "tiers.pascal.min: is above its max"),
        ('[tiers.pascal]\nmin = "six"', "tiers.pascal.min: 'six'"),
        (
            '[tiers.pre_pascal]\natomics = ["atomic_ref"]',
            "tiers.pre_pascal.atomics: atomic_ref does not exist below sm_60. List only cas",
        ),
        ("[tiers.pre_pascal]\nmax = 5.0\n[tiers.pascal]\nmin = 5.2", "pascal.atomics: atomic_ref"),
        ("[tiers.pascal]\natomics = []", "tiers.pascal.atomics: empty"),
        ('[tiers.pascal]\natomics = "locks"', "tiers.pascal.atomics: 'locks' is not known"),
        ("tiers = 3", "tiers: must be a table"),
        ("version = 2\nnovelty = 1", "version: 2 is not a format that this release reads. Upgrade"),
        ("targets = [sm_86]", "not valid TOML"),
        ("\ntargets =\xa08.6", "in 'targets =\\xa08.6'"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ('targets = "8.6"'.encode("utf-16"), "not UTF-8"),
        ("#" * 300_000, "a matrix may have at most"),
        ("[modules]", "modules: must be a list"),
        ("[[modules]]", "modules[1]: names nothing"),
        ('[[modules]]\ncontainer = "HashMap"\nkey = "int64"', "modules[1].value: missing"),
        ('[[modules]]\ncontainer = "KeyIndex"\nkey = "int8"\ncolumns = 1025', "modules[1].columns"),
        ('[[modules]]\ncontainer = "HashSet"\nkey = "string"', "modules[1].key"),
        (
            '[[modules]]\ncontainer = "HyperLogLog"\nkey = "half"',
            "modules[1].key: it must be one of",
        ),
        (OWN + 'key = "int64"', "modules[1].key: unknown key"),
        (OWN + 'name = "../up"', "modules[1].name: '../up'"),
        ('[[modules]]\nsource = "kernels/*.cu"', "modules[1].source: is a pattern"),
        (OWN + OWN, "modules: two are called k"),
        (OWN + 'tiers = ["volta"]', "Did you mean volta_plus?"),
        (OWN + 'fast_math = "maybe"', "modules[1].fast_math"),
        (OWN + 'defines = { A = "1\\n#include <x>" }', "modules[1].defines"),
        (OWN + 'defines = "A=1;B=2"', "looks like several"),
        (OWN + 'defines = ["--use_fast_math"]', "modules[1].defines"),
    ],
    ids=lambda value: repr(value[:40]),
)
def test_a_mistake_names_the_file_the_key_and_the_cure(write, text, message):
    with pytest.raises(cuhash.MatrixError) as caught:
        cuhash.plan(write(text))
    assert "my matrix.toml: " in str(caught.value)
    assert message in str(caught.value)
