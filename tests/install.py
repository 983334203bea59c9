"""Installs cuhash as a user would, and runs the README's first example and `cuhash build`.

Usage: install.py [wheel] [sdist] [git]

Each goes into a new environment outside the checkout, with no CUDA toolkit on any path. `git`
installs the last commit, and the others the files as they are.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# cuda.pathfinder also looks in /usr/local/cuda, which no variable hides.
USES_ONLY_ITS_OWN = """
import sys
from pathlib import Path
import cuhash
from cuhash._jit._toolchains import installed_nvrtcs, toolkit_headers

cuhash.build("loaded", "small.toml")
mapped = {line.split()[-1] for line in open("/proc/self/maps") if "libnvrtc" in line}
used = [*mapped, *toolkit_headers(13).directories, cuhash.__file__, cuhash.get_include()]
assert mapped and len(installed_nvrtcs()) == 1
assert all(Path(path).is_relative_to(sys.prefix) for path in used), used
assert Path(cuhash.__file__).with_name("py.typed").exists()
"""


def source_for(route, folder):
    if route == "git":
        return f"git+{ROOT.as_uri()}"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", route, "-d", folder / "dist"],
        cwd=ROOT,
        check=True,
    )
    (built,) = (folder / "dist").iterdir()
    return built


def check(route, folder):
    venv.create(folder / "env", with_pip=True)
    programs, work = folder / "env" / "bin", folder / "empty folder"
    subprocess.run([programs / "pip", "install", "--quiet", source_for(route, folder)], check=True)
    # All that the CPU device needs.
    for tool in ("g++", "as", "ld"):
        (programs / tool).symlink_to(shutil.which(tool))
    variables = {"PATH": str(programs), "HOME": str(folder)}
    # A container's GPU driver may be found only there.
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    variables["LD_LIBRARY_PATH"] = ":".join(path for path in libraries if "cuda" not in path)

    def run(program, *arguments):
        subprocess.run([programs / program, *arguments], cwd=work, env=variables, check=True)

    work.mkdir()
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
    (work / "example.py").write_text(example)
    (work / "small.toml").write_text(
        'targets = "8.0"\n[[modules]]\ncontainer = "HyperLogLog"\nkey = "int8"'
    )
    run("python", "example.py")
    run("python", "-c", USES_ONLY_ITS_OWN)
    run("cuhash", "info")
    run("cuhash", "plan")
    run("cuhash", "build", "--matrix", "small.toml", "--arch", "9.0", "--out", "bundle")
    assert any((work / "bundle").glob("cuhash.hyperloglog.*.sm_90.atomic_ref.*.cubin"))
    print(f"Installed from the {route}, it works.", flush=True)


def main():
    for route in sys.argv[1:] or ("wheel", "sdist", "git"):
        with tempfile.TemporaryDirectory() as folder:
            check(route, Path(folder).resolve())


if __name__ == "__main__":
    main()
