import json

from tests.deploy.programs import ROOT, needs, output_of

PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


@needs("promtool")
def test_the_configuration_loads_its_rules():
    report = output_of("promtool", "check", "config", "deploy/prometheus/prometheus.yml")
    assert "1 rule files found" in report


@needs("promtool")
def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in output_of("promtool", "test", "rules", "deploy/prometheus/alerts.test.yml")
