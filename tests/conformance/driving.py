"""The drivers' processes, and the commands that they take."""

import functools
import os
import queue
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple

from serving import PATIENCE_SECONDS

EVERY_LANGUAGE = ["go", "java", "node", "python"]
LANGUAGES = (os.environ.get("NIVIS_DRIVERS") or ",".join(EVERY_LANGUAGE)).split(",")


class Failure(NamedTuple):
    code: str
    message: str


@functools.cache
def command(language):
    builder = Path(__file__).parent / "drivers" / language / "command"
    built = subprocess.run([builder], stdout=subprocess.PIPE, text=True, check=True)
    return built.stdout.splitlines()


class Driver:
    """One client's process. It is killed when `test` ends, if it still runs."""

    def __init__(self, test, language, urls, environment):
        self.language = language
        self.log = test.folder / f"{language}-{id(self)}.log"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("NIVIS_")}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command(language), ",".join(urls)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                env=inherited | {"LC_ALL": "C.UTF-8"} | environment,
            )
        self.pid = self.process.pid
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        test.addCleanup(self.kill)

    def __repr__(self):
        return f"the {self.language} client (pid {self.pid})"

    def send(self, *words):
        print(*(word for word in words if word is not None), file=self.process.stdin, flush=True)

    def line(self):
        try:
            line = self._lines.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            raise AssertionError(f"{self} gave no answer:\n{self.log.read_text()}") from None
        assert line, f"{self} has ended:\n{self.log.read_text()}"
        return line.rstrip("\n")

    def answer(self):
        """One thread's IDs, as text, or its Failure."""
        verdict, _, rest = self.line().partition(" ")
        assert verdict in ("ok", "error"), f"{self} said {verdict} {rest}"
        return rest.split() if verdict == "ok" else Failure(*rest.partition(" ")[::2])

    def end(self):
        """Ends its input, after which it must exit by itself."""
        self.process.stdin.close()
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{self} keeps its process alive") from None
        assert status == 0, f"{self} exited with {status}:\n{self.log.read_text()}"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    def _listen(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put("")
