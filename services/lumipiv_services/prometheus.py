"""A configuration with which Prometheus scrapes a running server."""

import json
from pathlib import Path
from typing import Any

from lumipiv.wire.connection import address
from lumipiv_services.cluster import RAY_TOKEN
from lumipiv_services.config import Config


def write_scrape_config(config: Config, folder: Path) -> Path:
    """The gateway, and the Ray that was started in `folder`. A cluster that was joined has its own monitoring."""
    import ray

    gateway: dict[str, Any] = {
        "job_name": "lumipiv",
        "static_configs": [{"targets": [address(config.public_host, config.page_port or 0)]}],
    }
    if config.token_file:
        gateway["authorization"] = {"credentials_file": str(config.token_file)}
    if config.cert:
        gateway |= {"scheme": "https", "tls_config": {"ca_file": str(config.cert)}}
    nodes = [address(node["NodeManagerAddress"], node["MetricsExportPort"]) for node in ray.nodes()]
    replicas = {
        "job_name": "ray",
        "static_configs": [{"targets": nodes}],
        "authorization": {"credentials_file": str(folder / RAY_TOKEN)},
    }
    scrapes = [gateway] if config.ray else [gateway, replicas]
    path = folder / "prometheus.yml"
    path.write_text(json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": scrapes}, indent=1))  # is YAML
    return path
