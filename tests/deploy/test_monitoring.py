import json
import re

import pytest

from tests.deploy.programs import ROOT, needs, output_of
from tests.helpers import files_in, serving

PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


@needs("promtool")
def test_the_configuration_loads_its_rules():
    report = output_of("promtool", "check", "config", "deploy/prometheus/prometheus.yml")
    assert "1 rule files found" in report


@needs("promtool")
def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in output_of("promtool", "test", "rules", "deploy/prometheus/alerts.test.yml")


def finds_something(scrape, expressions, tmp_path):
    """Asks Prometheus's own engine, with each scraped value grown steadily for five minutes."""
    lines = [line.rpartition(" ") for line in scrape.splitlines() if not line.startswith("#")]
    inputs = [{"series": name, "values": f"1+{float(value) + 1:f}x5"} for name, _, value in lines]
    found = {"eval_time": "5m", "exp_samples": [{"value": 1}]}
    tests = [{"expr": f"group({expression})", **found} for expression in expressions]
    group = {"interval": "1m", "input_series": inputs, "promql_expr_test": tests}
    (file := tmp_path / "test.json").write_text(json.dumps({"tests": [group]}))
    return "SUCCESS" in output_of("promtool", "test", "rules", file)


@pytest.fixture(scope="module")
def scrape(gate_file, fresh):
    with serving(gate_file) as client:
        client.post("/classify", content=files_in(fresh)[0].read_bytes()).raise_for_status()
        return client.get("/metrics").text


@needs("promtool")
def test_the_rules_select_series_that_are_exported(scrape, tmp_path):
    rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    selectors = set(re.findall(r"(?<![:\w])oodgate_\w+(?:\{.*?\})?", rules))
    assert len(selectors) >= 5
    assert finds_something(scrape, selectors, tmp_path)


@needs("promtool")
def test_every_query_of_the_dashboard_draws_a_line(scrape, tmp_path):
    queries = [each.replace("$job", ".*").replace("$__rate_interval", "5m") for each in QUERIES]
    assert finds_something(scrape, queries, tmp_path)
