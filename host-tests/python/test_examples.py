"""The examples and the manual's samples run, and the package installs outside the checkout."""

import importlib.metadata
import os
import re
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/python"
SAMPLES = [
    sample
    for page in (
        "docs/python.md",
        "docs/reference/python.md",
        "docs/outbound.md",
        "docs/llm-apis.md",
        "docs/python-servers.md",
        "docs/named-limiters.md",
        "docs/client-addresses.md",
        "bindings/python/README.md",
    )
    for sample in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def install_and_pace(requirement, folder, build_env):
    """The example then runs with nothing else on its path."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", "packages"]
    run(*pip, requirement, f"httpx=={httpx.__version__}", cwd=folder, env=build_env)
    output = run(sys.executable, "-BS", EXAMPLES / "paced_client.py", cwd=folder, env={"PYTHONPATH": "packages"})
    assert output.startswith("120 served and 0 refused")


@pytest.fixture
def wheel():
    [wheel] = ROOT.glob("dist/paceline-*-cp311-abi3-*.whl")
    return wheel


@pytest.fixture
def source_env():
    """Builds without optimising, and reuses only the dependencies: an archive's old dates would fool cargo."""
    env = os.environ | {
        "CARGO_TARGET_DIR": f"{os.environ['CARGO_TARGET_DIR']}/python-installs",
        "CARGO_PROFILE_PYTHON_OPT_LEVEL": "0",
    }
    run("cargo", "clean", "--quiet", "--profile=python", "-p", "paceline", "-p", "paceline-python", cwd=ROOT, env=env)
    return env


def test_the_wheel_installs_without_rust_and_paces_real_calls(wheel, tmp_path):
    install_and_pace(wheel, tmp_path, os.environ | {"PATH": ""})


@pytest.mark.timeout(900)
def test_the_sdist_installs_and_paces_real_calls(tmp_path, source_env):
    [sdist] = ROOT.glob("dist/paceline-*.tar.gz")
    install_and_pace(sdist, tmp_path, source_env)


@pytest.mark.timeout(900)
def test_a_git_url_installs_and_paces_real_calls(tmp_path, source_env):
    # A repository of the files as they are now, so that uncommitted work is tested too.
    repository = tmp_path / "repository"
    run("git", "init", "--quiet", repository)
    git = ["git", "--git-dir", repository / ".git", "--work-tree", ROOT, "-c", "user.name=t", "-c", "user.email=t@t"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Test")
    assert run(*git, "ls-files", "*.so", cwd=ROOT) == ""
    install_and_pace(f"git+{repository.as_uri()}#subdirectory=bindings/python", tmp_path, source_env)


def test_the_wheel_is_typed_and_licensed_and_needs_only_time_zones(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {Path(name).name for name in archive.namelist()}
    assert {"py.typed", "_native.pyi", "LICENSE-MIT", "LICENSE-APACHE"} <= names
    needed = [requirement for requirement in importlib.metadata.requires("paceline") if "extra ==" not in requirement]
    assert [requirement.replace(" ", "") for requirement in needed] == ["tzdata;sys_platform=='win32'"]
    assert f'\nversion = "{wheel.name.split("-")[1]}"' in (ROOT / "Cargo.toml").read_text()


def test_the_starlette_app_under_uvicorn():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-B", "-m", "uvicorn", "starlette_app:app", "--fd", str(listener.fileno())]
        server = subprocess.Popen(command, cwd=EXAMPLES, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            assert [client.get("/search").status_code for _ in range(6)] == [200] * 5 + [429]
            assert 0 < int(client.get("/search").headers["retry-after"]) <= 3600
            paid = client.get("/search", headers={"x-api-key": "example-token"})
            assert paid.headers["x-ratelimit-remaining"] == "99"
            passwords = ["example-password"] * 4 + ["wrong"] * 3 + ["example-password"]
            statuses = [client.post("/login", content=password).status_code for password in passwords]
            assert statuses == [200] * 4 + [401] * 3 + [429]
    finally:
        server.terminate()
        server.wait()


def test_the_shared_service_under_four_workers(tmp_path):
    env = os.environ | {"LIMITS_FILE": str(tmp_path / "limits.db"), "REDIS_URL": ""}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-B", "-m", "uvicorn", "shared_service:app", "--workers", "4"]
        command += ["--fd", str(listener.fileno())]
        server = subprocess.Popen(command, cwd=EXAMPLES, pass_fds=[listener.fileno()], env=env)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/search"
    try:
        with httpx.Client(timeout=60, trust_env=False, headers={"connection": "close"}) as client:
            assert [client.get(url).status_code for _ in range(80)] == [200] * 20 + [429] * 60
    finally:
        server.terminate()
        server.wait()


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
def test_a_sample_in_the_manual_runs(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(sample, {"__name__": "sample"})
