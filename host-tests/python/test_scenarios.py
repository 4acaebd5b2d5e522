import asyncio
import json
from pathlib import Path

import pytest
from scenarios import ScenarioClock, create, run_scenario
from traces import arrivals

FOLDER = Path(__file__).parents[1] / "scenarios"


def read(file):
    return json.loads((FOLDER / file).read_bytes())


TRACES = read("fixtures/traces.json")
SCENARIOS = {f"{file.stem}: {one['name']}": one for file in sorted(FOLDER.glob("*.json")) for one in read(file)}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    asyncio.run(run_scenario(SCENARIOS[name], {}))


@pytest.mark.parametrize("version", [1, 2])
def test_stored_snapshots_open(version):
    for scenario in read("snapshots.json"):
        asyncio.run(run_scenario(scenario, read(f"fixtures/snapshots-v{version}.json")))


@pytest.mark.parametrize("trace", TRACES["traces"], ids=lambda trace: trace["name"])
def test_the_published_counts_of_the_traces(trace):
    events = list(arrivals(trace))
    assert len(events) == trace["events"]
    for definition in TRACES["limiters"]:
        clock = ScenarioClock()
        limiter = create(definition, clock)
        admitted = 0
        for time, key in events:
            clock.elapsed = time
            admitted += limiter.attempt(key=key).granted
        assert admitted == definition["admitted"][trace["name"]], definition["policy"]
