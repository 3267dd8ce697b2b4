"""Loads the ```toml blocks with the real program."""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from pages import Block, Problem
from sandbox import Sandbox, localise, secret

SECRET = re.compile(r'\b(\w+)_(env|file)(\s*=\s*)"([^"]*)"')
WITNESS = re.compile(r'^(witness\s*=\s*)"[^"]*"', re.MULTILINE)
WITNESS_STAND_IN = '"sqlite:witness.db"'
LEAF_ENSEMBLE = re.compile(r'^(zookeeper\s*=\s*)"[^"]*"', re.MULTILINE)
MAKE_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
    "-keyout tls_key -out tls_cert"
)


def is_config(block: Block) -> bool:
    return block.language == "toml" and "[dependencies]" not in block.text


def check_config(nivis: Path, block: Block) -> None:
    with Sandbox(nivis) as sandbox:
        sandbox.require(block.given)
        config = provide(sandbox, block.text)
        # No file can stand in for Leaf's ZooKeeper, so such a configuration is only loaded.
        config, watches_leaf = LEAF_ENSEMBLE.subn(r'\1"zookeeper://127.0.0.1"', config)
        (sandbox.folder / "nivis.toml").write_text(config)
        sandbox.require("nivis next uuid4" if watches_leaf else "nivis doctor")


def configure(sandbox: Sandbox, blocks: Iterable[Block]) -> None:
    """Writes a nivis.toml with the blocks' witness, generators and server keys, but no secrets."""
    generators: dict[str, object] = {}
    server: dict[str, object] = {}
    witness = ""
    for block in filter(is_config, blocks):
        try:
            config = tomllib.loads(provide(sandbox, block.text))
        except tomllib.TOMLDecodeError as cause:
            raise Problem(f"{block.place} is not TOML: {cause}") from None
        generators |= config.get("generators", {})
        server |= config.get("server", {})
        if "witness" in config:
            witness = f"witness = {WITNESS_STAND_IN}\n"
    server = {key: value for key, value in server.items() if not key.endswith(("_env", "_file"))}
    text = f"{witness}generators = {inline(generators)}\nserver = {inline(server)}\n"
    (sandbox.folder / "nivis.toml").write_text(text)


def inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(k)} = {inline(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


def provide(sandbox: Sandbox, config: str) -> str:
    """Makes the secrets that a configuration names, and returns it as it is to be loaded."""

    def make(found: re.Match[str]) -> str:
        key, source, equals, name = found.groups()
        value = "sqlite:stand-in.db" if key.endswith("store") else secret()
        if source == "env":
            sandbox.environment.setdefault(name, value)
            return found[0]
        if not (sandbox.folder / key).exists():
            is_tls = key.startswith("tls_")
            sandbox.require(MAKE_CERTIFICATE if is_tls else f"echo {value} >{key}")
        return f'{key}_file{equals}"{key}"'

    return SECRET.sub(make, WITNESS.sub(rf"\1{WITNESS_STAND_IN}", localise(config)))
