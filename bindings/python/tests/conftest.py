import asyncio
import inspect
import os
import subprocess
import sys
import textwrap

import pytest

import paceline

# Eventlet's resolver imports HTTP libraries that other tests need installed, and it cannot patch all of those.
os.environ["EVENTLET_NO_GREENDNS"] = "yes"


@pytest.fixture
def clock():
    return paceline.ManualClock()


@pytest.fixture
def run():
    """Runs the parts of a program in a new interpreter, which must end quietly, and gives what it prints."""

    def run(*parts):
        program = "\n".join(map(textwrap.dedent, parts))
        command = [sys.executable, "-B", "-W", "ignore", "-c", program]
        result = subprocess.run(command, capture_output=True, text=True, timeout=180)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout.strip()

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs each async test on a loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True
