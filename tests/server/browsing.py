"""A real browser, and the other servers that stand before and behind a node."""

import os
import shutil
import socket
import unittest
from pathlib import Path
from typing import Any

from hosting import IS_ROOT, Process, free_port, scratch
from playwright.sync_api import Browser, Locator, expect, sync_playwright
from serving import PATIENCE_SECONDS, TOKEN, succeed

# Without these, Chromium contacts its maker's servers.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PHONE = {"width": 360, "height": 740}

# Each piece of text whose contrast with what lies behind it is below 4.5 to 1.
FAINT_TEXT = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const lightness = (colours) => {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  return [...document.querySelectorAll("body *")]
    .filter((node) => node.checkVisibility())
    .filter((node) => [...node.childNodes].some((it) => it.nodeValue?.trim()))
    .filter((node) => {
      const ratio = lightness(behind(node)) / lightness([getComputedStyle(node).color]);
      return Math.max(ratio, 1 / ratio) < 4.5;
    })
    .map((node) => node.textContent);
}"""


class InBrowser(unittest.TestCase):
    """Fails on any script error, breach of the page's policy, or request that leaves the page's folder."""

    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        chromium = cls.enterClassContext(sync_playwright()).chromium
        cls.browser = chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        cls.addClassCleanup(cls.browser.close)
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)

    def visit(self, url: str, token: str | None = TOKEN, **options: Any) -> None:
        defaults = {"locale": "en-GB", "timezone_id": "Asia/Shanghai"}
        size = {"viewport": {"width": 1200, "height": 800}}
        self.page = self.browser.new_page(**{**defaults, **size, **options})
        faults: list[str] = []
        self.addCleanup(self.assertEqual, faults, [])
        self.addCleanup(self.page.close)

        def note(text: str, is_fault: bool) -> None:
            faults.extend([text] if is_fault else [])

        self.page.on("pageerror", lambda error: note(error.message, True))
        self.page.on("console", lambda line: note(line.text, "Security Policy" in line.text))
        self.page.on("request", lambda sent: note(sent.url, not sent.url.startswith(url)))
        self.verdict = self.page.locator("#verdict")
        self.page.goto(url)
        if token:
            self.sign_in(token)

    def sign_in(self, token: str) -> None:
        expect(self.page.locator("#token")).to_be_focused()
        self.page.keyboard.insert_text(token)
        self.page.keyboard.press("Enter")

    def row(self, name: str) -> Locator:
        """What the search shows of one name."""
        named = self.page.locator(".name b").get_by_text(name, exact=True)
        return self.page.locator("#found tbody").filter(has=named)

    def fact(self, label: str) -> Locator:
        """What the decoder shows under `label`."""
        return self.page.locator(f"#decoded dt:text-is('{label}') + dd")

    def assert_legible(self, name: str) -> None:
        """Nothing is wider than the window, or faint in either scheme. Keeps pictures, if asked to."""
        overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        self.assertEqual(self.page.evaluate(overflow), 0)
        for scheme in ("dark", "light"):
            self.page.emulate_media(color_scheme=scheme)
            self.assertEqual(self.page.evaluate(FAINT_TEXT), [], scheme)
            if folder := os.environ.get("NIVIS_SCREENSHOTS"):
                self.page.screenshot(path=Path(folder) / f"{name}-{scheme}.png", full_page=True)


class Server:
    """A program that listens on a loopback port, and stops with `test`."""

    def __init__(self, test: unittest.TestCase) -> None:
        self.test, self.folder, self.port = test, scratch(test), free_port()

    def launch(self, program: str, *options: str) -> None:
        self.process = Process(self.test, [program, *options])
        self.process.wait_for("its port", self.listens)

    def listens(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port)):
            return True

    def kill(self) -> None:
        self.process.child.kill()
        self.process.child.wait()


class Nginx(Server):
    """Serves `upstream` below /ids/."""

    def __init__(self, test: unittest.TestCase, upstream: str) -> None:
        super().__init__(test)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid pid; error_log stderr; events {{}}
            http {{
              access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
              server {{ listen 127.0.0.1:{self.port}; location /ids/ {{ proxy_pass {upstream}/; }} }}
            }}""")
        self.launch("nginx", "-p", str(self.folder), "-c", "nginx.conf", "-e", "stderr")
        self.url = f"http://127.0.0.1:{self.port}/ids/"


class MariaDb(Server):
    def __init__(self, test: unittest.TestCase) -> None:
        super().__init__(test)
        options = [
            "--no-defaults",
            f"--datadir={self.folder}/data",
            f"--tmpdir={self.folder}",
            "--innodb-log-file-size=16M",
            "--innodb-use-native-aio=OFF",
            *(["--user=root"] if IS_ROOT else []),
        ]
        plain_root = "--auth-root-authentication-method=normal"
        succeed(test, "mariadb-install-db", *options, plain_root, "--skip-test-db")
        where = ["--bind-address=127.0.0.1", f"--port={self.port}"]
        self.launch("mariadbd", *options, *where, f"--socket={self.folder}/socket")
        self.process.wait_for("its start", lambda: "ready for connections" in self.process.log())
        self.sql("CREATE DATABASE ids", database="mysql")
        self.url = f"mysql://root@127.0.0.1:{self.port}/ids"

    def sql(self, statement: str, database: str = "ids") -> None:
        options = ["--no-defaults", "--user=root", f"--socket={self.folder}/socket"]
        succeed(self.test, "mariadb", *options, database, stdin=statement)
