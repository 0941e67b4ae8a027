import json
import re

from oodgate.service.settings import Settings
from tests.deploy.programs import ROOT, needs, output_of


@needs("docker-compose")
def test_compose_confines_every_service_and_publishes_on_loopback():
    command = ["docker-compose", "--profile", "*", "config", "--format", "json"]
    services = json.loads(output_of(*command))["services"]
    assert all(each["read_only"] and each["cap_drop"] == ["ALL"] for each in services.values())
    published = {
        name: port["host_ip"] for name, each in services.items() for port in each.get("ports", [])
    }
    assert published == {"nginx": "127.0.0.1", "prometheus": "127.0.0.1"}


@needs("kubectl")
@needs("kubernetes-validate")
def test_the_kubernetes_manifests_fit_the_schemas(tmp_path):
    (built := tmp_path / "all.yaml").write_text(
        output_of("kubectl", "kustomize", "deploy/kubernetes")
    )
    assert output_of("kubernetes-validate", "--strict", built).count(" passed ") == 4


def test_every_variable_is_one_that_is_read():
    files = ["Dockerfile", "docker-compose.yml", "docs/deployment.md"]
    paths = [ROOT / name for name in files] + list(ROOT.glob("deploy/*/*.y*ml"))
    named = {name for path in paths for name in re.findall(r"OODGATE_(\w+)", path.read_text())}
    assert named - {name.upper() for name in Settings.model_fields} == {"CACHE_DIR"}
