"""Runs `nivis serve` as a kubelet would run the pod of some manifests, but with no container."""

import os
import re
import ssl
import unittest
from pathlib import Path
from typing import Any

from hosting import IS_ROOT, Client, Process, as_user, free_port, public_copy, scratch
from serving import ROOT

Manifests = dict[str, Any]
"""By kind."""
Files = dict[str, str]


class Pod:
    def __init__(
        self, test: unittest.TestCase, manifests: Manifests, secrets: dict[str, Files]
    ) -> None:
        self.manifests, self.secrets, self.root = manifests, secrets, scratch(test)
        self.spec = manifests["Deployment"]["spec"]["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.mounts = {mount["name"]: mount for mount in self.container["volumeMounts"]}
        self.ports = {port["containerPort"]: free_port() for port in self.container["ports"]}
        self.sync()

        dockerfile = (ROOT / "deploy/Dockerfile").read_text()
        [image] = re.findall(r"^ENV (.*)", dockerfile, re.MULTILINE)
        variables = dict(pair.split("=") for pair in image.split())
        variables |= {each["name"]: each["value"] for each in self.container["env"]}
        security = self.spec["securityContext"]
        self.program = public_copy(test)
        self.options = {
            "cwd": "/",
            "env": {name: self.localise(value) for name, value in variables.items()},
            **as_user(security["runAsUser"], security["fsGroup"]),
        }
        command = [self.program, *self.container.get("args", ["serve"])]
        self.node = Process(test, command, **self.options)
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            self.wait_for_probe(probe, 200)

    def localise(self, text: str) -> str:
        """Only a path that is mounted, or a port that is declared, leads anywhere."""
        paths = "|".join(re.escape(mount["mountPath"]) for mount in self.mounts.values())
        text = re.sub(rf"(?:{paths})/", rf"{self.root}\g<0>", text)
        return re.sub(r"0\.0\.0\.0:(\d+)", lambda at: f"127.0.0.1:{self.ports[int(at[1])]}", text)

    def sync(self) -> None:
        """Writes each volume anew. Its files change together, as the link `..data` is replaced."""
        for volume in self.spec["volumes"]:
            mount = self.mounts[volume["name"]]
            assert "subPath" not in mount, "such a file is never updated"
            if source := volume.get("secret"):
                files = self.secrets[source["secretName"]]
            else:
                source, config = volume["configMap"], self.manifests["ConfigMap"]
                assert source["name"] == config["metadata"]["name"]
                files = config["data"]
            folder = Path(f"{self.root}{mount['mountPath']}")
            version = folder / f"..{os.urandom(4).hex()}"
            version.mkdir(parents=True)
            for name, text in files.items():
                (version / name).write_text(self.localise(text))
                (version / name).chmod(source.get("defaultMode", 0o644))
                if IS_ROOT:
                    os.chown(version / name, 0, self.spec["securityContext"]["fsGroup"])
                if not (folder / name).is_symlink():
                    (folder / name).symlink_to(f"..data/{name}")
            (folder / "..data_tmp").symlink_to(version.name)
            (folder / "..data_tmp").replace(folder / "..data")

    def port(self, name: str) -> int:
        [found] = [port for port in self.container["ports"] if port["name"] == name]
        return self.ports[found["containerPort"]]

    def service_port(self, name: str) -> int:
        service = self.manifests["Service"]["spec"]
        labels = self.manifests["Deployment"]["spec"]["template"]["metadata"]["labels"]
        assert service["selector"].items() <= labels.items()
        [found] = [port for port in service["ports"] if port["name"] == name]
        return self.port(found["targetPort"])

    def wait_for_probe(self, name: str, status: int) -> None:
        probe = self.container[name]["httpGet"]
        # A kubelet sends no token, and checks no certificate.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE

        def is_answered() -> bool:
            is_secure = probe.get("scheme") == "HTTPS"
            with Client(self.port(probe["port"]), tls if is_secure else None) as client:
                return client.ask(probe["path"])[0] == status

        self.node.wait_for(f"{name} to get {status}", is_answered)

    def scrape(self) -> tuple[int, str]:
        """Asks as the ServiceMonitor tells Prometheus to."""
        monitor = self.manifests["ServiceMonitor"]["spec"]
        labels = self.manifests["Service"]["metadata"]["labels"]
        assert monitor["selector"]["matchLabels"].items() <= labels.items()
        assert labels[monitor["jobLabel"]] == "nivis"
        [endpoint] = monitor["endpoints"]

        def read(entry: dict[str, str]) -> str:
            return self.secrets[entry["name"]][entry["key"]]

        tls, name = None, ""
        if endpoint["scheme"] == "https":
            tls = ssl.create_default_context(cadata=read(endpoint["tlsConfig"]["ca"]["secret"]))
            name = endpoint["tlsConfig"]["serverName"]
        with Client(self.service_port(endpoint["port"]), tls, name) as client:
            return client.ask(endpoint["path"], read(endpoint["authorization"]["credentials"]))
