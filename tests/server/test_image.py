"""The release's container image: its entry point issues IDs as its own user, on a root that it cannot write."""

import json
import os
import re
import subprocess
import tarfile
import unittest
from pathlib import Path
from typing import Any

from hosting import IS_ROOT, Client, Process, free_port, scratch, skip
from serving import succeed

STORE = {"NIVIS_STORE": "sqlite:/var/lib/nivis/ids.db"}
USER = 65532


class Image(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = scratch(self)
        binary = os.environ["NIVIS_BIN"]
        succeed(self, "scripts/release", "--binary", binary, "--only", "image", self.folder)
        [self.archive] = self.folder.glob("image/nivis-image-*.tar")
        succeed(self, "tar", "-xf", self.archive, folder=self.folder)
        [self.manifest] = json.loads((self.folder / "manifest.json").read_text())
        self.config = json.loads((self.folder / self.manifest["Config"]).read_text())["config"]
        storage = f"--root {self.folder}/storage --runroot {self.folder}/run --storage-driver vfs"
        self.podman = ["podman", *storage.split(), "--events-backend", "none"]
        self.root: Path | None = None

    def command(self, variables: dict[str, str], *arguments: str) -> tuple[list[str], Any]:
        """What runs the entry point, in a container or else in the unpacked files."""
        if self.root:
            variables = dict(each.split("=", 1) for each in self.config["Env"]) | variables
            chroot = ["/usr/sbin/chroot", f"--userspec={self.config['User']}", str(self.root)]
            return [
                *chroot,
                *self.config["Entrypoint"],
                *(arguments or self.config["Cmd"]),
            ], variables
        flags = "run --rm --read-only --network host --cap-drop all --volume ids:/var/lib/nivis"
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        return [
            *self.podman,
            *flags.split(),
            *settings,
            *self.manifest["RepoTags"],
            *arguments,
        ], None

    def run_it(
        self, variables: dict[str, str], *arguments: str
    ) -> subprocess.CompletedProcess[str]:
        command, environment = self.command(variables, *arguments)
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)

    def unpack(self, refusal: str) -> None:
        refusal = f"the image in a container with a read-only root, since Podman said: {refusal}"
        if not IS_ROOT:
            skip(self, f"{refusal}. Its unpacked files were not run either, as chroot needs root")
        print(f"\nSKIPPED: {refusal}. Its unpacked files were run instead, as its user, by chroot")
        self.root = scratch(self)
        for layer in self.manifest["Layers"]:
            succeed(self, "tar", "--numeric-owner", "-xpf", self.folder / layer, folder=self.root)

    def test_it_issues_ids_as_its_own_user(self) -> None:
        self.assertEqual(self.config["User"], f"{USER}:{USER}")
        writable = []
        for layer in self.manifest["Layers"]:
            with tarfile.open(self.folder / layer) as files:
                writable += [
                    each.name for each in files if each.uid or each.gid or each.mode & 0o22
                ]
        self.assertEqual(writable, ["var/lib/nivis"])

        succeed(self, *self.podman, "load", "-q", "-i", self.archive)
        self.addCleanup(succeed, self, *self.podman, "rmi", "--all", "--force")
        self.addCleanup(succeed, self, *self.podman, "volume", "rm", "--all", "--force")
        tried = self.run_it({}, "--version")
        if re.search("not permitted|permission denied", tried.stderr, re.IGNORECASE):
            self.unpack(" ".join(tried.stderr.split()))

        for command in ("next",), ():
            refused = self.run_it({}, *command)
            self.assertEqual((refused.stdout, refused.returncode > 0), ("", True))
            self.assertIn("store", refused.stderr)

        ids = self.run_it(STORE, "next", "segment", "-n", "100").stdout.split()
        for _ in range(2):
            ids += self.serve()
        self.assertEqual(len(set(ids)), 500)

    def serve(self) -> list[str]:
        port = free_port()
        command, environment = self.command(STORE | {"NIVIS_HTTP": f"127.0.0.1:{port}"})
        node = Process(self, command, env=environment)
        node.wait_for("it to listen", lambda: "listening for HTTP" in node.log())
        with Client(port) as client:
            replies = [client.ask(f"/v1/ids/{name}?count=100") for name in ("snowflake", "segment")]
        self.assertEqual(node.stop(), 0, node.log())
        return [each for _, body in replies for each in json.loads(body)["ids"]]
