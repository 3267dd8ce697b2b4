"""The Helm chart and the plain manifest: what they render to, and the node that they would run."""

import json
import os
import socket
import ssl
import subprocess
import unittest
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]
from hosting import IS_LONG, Client, Process, blocks, certify, free_port, scratch, skip
from pods import Files, Manifests, Pod
from serving import ROOT, succeed

NAME = "nivis.ids.svc"
_, DOCUMENTED = blocks("installing.md", "The Helm chart")
LEAST = "image: { repository: nivis }"
MOST = """
storeId: "0123456789012345"
adminToken: { secret: admin.example }
resp: { enabled: true }
extraSecrets: [billing, nivis]
image: { tag: "7", pullSecrets: [registry] }
service: { type: NodePort, annotations: { team: ids } }
metrics: { serviceMonitor: { labels: { release: prometheus } } }
disruptionBudget: { maxUnavailable: 25% }
env: [{ name: NIVIS_LOG, value: warn }]
podLabels: { team: ids }
podAnnotations: { team: ids }
nodeSelector: { disk: ssd }
tolerations: [{ key: ids, operator: Exists }]
priorityClassName: system-cluster-critical
"""
MANIFEST = (ROOT / "deploy/kubernetes.yaml").read_text()


def by_kind(text: str) -> Manifests:
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text) if manifest}


class Chart(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = scratch(self)
        succeed(self, "scripts/release", "--only", "helm", self.folder)
        [self.chart] = self.folder.glob("helm/nivis-chart-*.tgz")

    def helm(self, verb: str, *values: str) -> list[str | Path]:
        """The command that gives the release's chart these files of values."""
        command: list[str | Path] = ["helm", *verb.split(), "nivis", self.chart, "-n", "ids"]
        for index, text in enumerate(values):
            (self.folder / f"{index}.yaml").write_text(text)
            command += ["--values", self.folder / f"{index}.yaml"]
        return command

    def render(self, *values: str) -> str:
        return subprocess.check_output(self.helm("template", *values), text=True)


class Rendering(Chart):
    def test_the_schemas_of_kubernetes_accept_it(self) -> None:
        succeed(self, "helm", "lint", "--strict", self.chart, "--set", "image.repository=nivis")
        texts = self.render(LEAST), self.render(DOCUMENTED, MOST), MANIFEST
        manifests = [each for text in texts for each in by_kind(text).values()]
        built_in = [each for each in manifests if each["kind"] != "ServiceMonitor"]
        (self.folder / "all.yaml").write_text(yaml.safe_dump_all(built_in))
        succeed(self, "kubernetes-validate", "--strict", self.folder / "all.yaml")

    def test_bad_values_are_refused_by_name(self) -> None:
        clients = "config: '[clients.a]'\ntoken: { secret: '' }\n"
        for values, said in [
            ("image: { repository: '' }", "set image.repository"),
            ("replicaCount: 3", "replicaCount"),
            ("storeId: 1234567890123456", "storeId"),
            ("store: { secret: '' }", "secret"),
            ("tls: { secret: 'a\"b' }", "tls"),
            ("drainSeconds: { delay: 5s }", "delay"),
            ("token: { secret: '' }\nmetrics: { token: { secret: a } }", "set token.secret"),
            (clients + "metrics: { serviceMonitor: { enabled: true } }", "set metrics.token"),
        ]:
            with self.subTest(values):
                command = self.helm("template", LEAST, values)
                done = subprocess.run(command, capture_output=True, text=True, check=False)
                self.assertEqual((done.returncode, said in done.stderr), (1, True), done.stderr)

    def test_only_a_new_configuration_replaces_the_pods(self) -> None:
        def pod(values: str) -> object:
            return by_kind(self.render(LEAST, values))["Deployment"]["spec"]["template"]

        self.assertEqual(pod("replicas: 5"), pod(""))
        self.assertNotEqual(pod("config: '[generators.segment]'"), pod(""))


class Running(Chart):
    def setUp(self) -> None:
        super().setUp()
        self.stores = scratch(self)
        self.stores.chmod(0o777)
        self.secrets = {
            "nivis": {
                "store": f"sqlite:{self.stores}/store.db",
                "witness": f"sqlite:{self.stores}/witness.db",
                "token": "for-callers",
                "metrics-token": "for-scrapes",
            },
            "nivis-tls": self.certificate(),
        }

    def certificate(self) -> Files:
        """Each has an authority of its own."""
        folder = scratch(self)
        certify(self, folder, f"DNS:{NAME}")
        return {name: (folder / name).read_text() for name in ("tls.crt", "tls.key", "ca.crt")}

    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.secrets["nivis-tls"]["ca.crt"])

    def status(self, pod: Pod, path: str, token: str = "") -> int:
        with Client(pod.service_port("http"), self.tls(), NAME) as client:
            return client.ask(path, token)[0]

    def assert_guarded(self, pod: Pod, generator: str) -> None:
        paths, tokens = (f"/v1/ids/{generator}", "/metrics"), ("", "for-callers", "for-scrapes")
        statuses = [[self.status(pod, path, token) for token in tokens] for path in paths]
        self.assertEqual(statuses, [[401, 200, 403], [401, 200, 200]])

    def test_the_documented_values_serve_with_tls_a_witness_and_a_scrape(self) -> None:
        pod = Pod(self, by_kind(self.render(DOCUMENTED)), self.secrets)
        self.assert_guarded(pod, "orders")
        self.assertIn('nivis_ids_total{generator="orders"} 1\n', pod.scrape()[1])
        info = subprocess.check_output([pod.program, "store", "info", "--json"], **pod.options)
        self.assertIsNotNone(json.loads(info)["witness"])

        # A pod that was told to stop leaves the Service first, and goes on serving meanwhile.
        second = Pod(
            self,
            by_kind(
                self.render(
                    DOCUMENTED,
                    f"storeId: '{json.loads(info)['id']}'\ndrainSeconds: {{ delay: 600 }}",
                )
            ),
            self.secrets,
        )
        second.node.child.terminate()
        second.wait_for_probe("readinessProbe", 503)
        second.wait_for_probe("livenessProbe", 200)
        self.assertEqual(self.status(second, "/v1/ids/orders", "for-callers"), 200)
        self.assertGreater(second.spec["terminationGracePeriodSeconds"], 610)

        with self.assertRaisesRegex(AssertionError, "store_id"):
            Pod(self, by_kind(self.render(DOCUMENTED, "storeId: '0123456789012345'")), self.secrets)

    def test_a_running_pod_takes_up_a_changed_token_and_certificate(self) -> None:
        pod = Pod(self, by_kind(self.render(DOCUMENTED)), self.secrets)
        self.secrets["nivis"] |= {"token": "new", "metrics-token": "new-for-scrapes"}
        self.secrets["nivis-tls"] = self.certificate()
        self.assertRaises(ssl.SSLCertVerificationError, pod.scrape)
        pod.sync()
        pod.node.wait_for("the new secrets", lambda: pod.scrape()[0] == 200)
        statuses = [self.status(pod, "/v1/ids/orders", token) for token in ("new", "for-callers")]
        self.assertEqual(statuses, [200, 401])

    def test_a_generator_that_cannot_start_halts_a_rollout(self) -> None:
        def start(pattern: str, values: str = "") -> None:
            config = f"[generators.snowflake]\n[generators.serial]\npattern = '{pattern}'"
            manifests = self.render(LEAST, json.dumps({"config": config}), values)
            Pod(self, by_kind(manifests), self.secrets)

        start("A{seq:6}")
        self.assertRaisesRegex(AssertionError, "pattern", start, "A{seq:7}")
        start("A{seq:7}", "start: any")

    def test_other_values_reach_the_node(self) -> None:
        values = """
            resp: { enabled: true }
            adminToken: { secret: admin }
            extraSecrets: [billing]
            metrics: { serviceMonitor: { enabled: true } }
            config: |
              [server]
              max_count = 5
              [clients.billing]
              token_file = "/secrets/billing/token"
        """
        self.secrets |= {"admin": {"admin-token": "for-us"}, "billing": {"token": "for-billing"}}
        pod = Pod(self, by_kind(self.render(LEAST, values)), self.secrets)
        self.assertEqual(pod.scrape()[0], 200)
        with Client(pod.service_port("http")) as client:
            self.assertEqual(client.ask("/v1/counters", "for-us", "POST", '{"name":"a"}')[0], 201)
            self.assertEqual(client.ask("/v1/ids/a?count=5", "for-billing")[0], 200)
            self.assertEqual(client.ask("/v1/ids/a?count=6", "for-billing")[0], 400)
        with socket.create_connection(("127.0.0.1", pod.service_port("resp"))) as redis:
            redis.sendall(b"AUTH for-billing\r\n")
            self.assertEqual(redis.recv(5), b"+OK\r\n")

    def test_the_plain_manifest_serves_with_tls_and_tokens(self) -> None:
        self.secrets["nivis"] = {
            "NIVIS_STORE": self.secrets["nivis"]["store"],
            "NIVIS_TOKEN": "for-callers",
            "NIVIS_ADMIN_TOKEN": "for-us",
            "METRICS_TOKEN": "for-scrapes",
        }
        self.assert_guarded(Pod(self, by_kind(MANIFEST), self.secrets), "snowflake")


class ApiServer(Chart):
    """NIVIS_MONITOR_CRD names the Prometheus Operator's definition of a ServiceMonitor, if any."""

    def start(self) -> None:
        tool = "scripts/tool kube-apiserver kubernetes kubernetes-server=1.34 etcd"
        programs = Path(subprocess.check_output(tool.split(), cwd=ROOT, text=True).strip()).parent
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        flags = (
            f"--listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer}"
        )
        Process(self, [programs / "etcd", *flags.split()], cwd=self.folder)

        self.port, self.token = free_port(), os.urandom(16).hex()
        certify(self, self.folder, "IP:127.0.0.1")
        (self.folder / "tokens").write_text(f"{self.token},tester,1,system:masters\n")
        flags = f"""--etcd-servers {etcd} --bind-address 127.0.0.1 --secure-port {self.port}
            --advertise-address 127.0.0.1 --endpoint-reconciler-type none
            --service-cluster-ip-range 192.0.2.0/24 --token-auth-file tokens
            --tls-cert-file tls.crt --tls-private-key-file tls.key --service-account-issuer nivis
            --service-account-key-file tls.crt --service-account-signing-key-file tls.key"""
        server = Process(self, [programs / "kube-apiserver", *flags.split()], cwd=self.folder)
        server.wait_for("the API server", lambda: self.ask("/readyz")[0] == 200)

    def ask(self, path: str, body: object = None) -> tuple[int, str]:
        tls = ssl.create_default_context(cafile=self.folder / "ca.crt")
        with Client(self.port, tls, "127.0.0.1") as client:
            if body is None:
                return client.ask(path, self.token)
            return client.ask(
                f"{path}?fieldValidation=Strict", self.token, "POST", json.dumps(body)
            )

    def create(self, manifest: dict[str, Any], namespace: str = "") -> tuple[int, str]:
        group = "/api/v1" if manifest["apiVersion"] == "v1" else f"/apis/{manifest['apiVersion']}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return self.ask(f"{group}{scope}/{manifest['kind'].lower()}s", manifest)

    def require(self, manifest: dict[str, Any], namespace: str = "") -> None:
        status, said = self.create(manifest, namespace)
        self.assertEqual(status, 201, said)

    def test_it_admits_the_chart_and_the_manifest_under_the_restricted_policy(self) -> None:
        if not IS_LONG:
            skip(self, "the chart on a real Kubernetes API server; set NIVIS_LONG=1")
        self.start()
        for namespace in "ids", "plain":
            labels = {"pod-security.kubernetes.io/enforce": "restricted"}
            metadata = {"name": namespace, "labels": labels}
            self.require({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
            account = {"kind": "ServiceAccount", "metadata": {"name": "default"}}
            self.require({"apiVersion": "v1", **account}, namespace)
        monitor = "metrics: { serviceMonitor: { enabled: false } }"
        if definition := os.environ.get("NIVIS_MONITOR_CRD"):
            self.require(yaml.safe_load(Path(definition).read_text()))
            monitor = ""
        else:
            print("\nSKIPPED: the ServiceMonitor on the API server; set NIVIS_MONITOR_CRD")

        cluster = f"""--kubeconfig /dev/null --kube-apiserver https://127.0.0.1:{self.port}
            --kube-ca-file {self.folder}/ca.crt --kube-token {self.token}"""
        self.assertIn("storeId", succeed(self, *self.helm(f"install {cluster}", LEAST)))
        succeed(self, *self.helm(f"upgrade {cluster}", DOCUMENTED, MOST, monitor))
        for manifest in by_kind(MANIFEST).values():
            self.require(manifest, "plain")

        # The policy judges pods, and no controller runs here to make them.
        for namespace in "ids", "plain":
            stored = json.loads(
                self.ask(f"/apis/apps/v1/namespaces/{namespace}/deployments/nivis")[1]
            )
            spec = stored["spec"]["template"]["spec"]
            pod = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"generateName": "a"},
                "spec": spec,
            }
            self.require(pod, namespace)
            del spec["securityContext"]["runAsNonRoot"]
            self.assertIn("violates PodSecurity", self.create(pod, namespace)[1])
        succeed(self, "helm", "rollback", "nivis", "-n", "ids", *cluster.split())
        succeed(self, "helm", "uninstall", "nivis", "-n", "ids", *cluster.split())
