"""Runs the store's contract suite on one server, on a cluster, and over TLS."""

import re
from pathlib import Path

from daemons import PATIENCE, Redis, eventually, free_port, require
from fleet import Fleet
from harness import Command, run

PREFIX = "contract%7B%7D:"  # the suite's `contract{}`, escaped
SLOTS = ("0 5460", "5461 10922", "10923 16383")


def certify(folder: Path, name: str, *extensions: str) -> None:
    command: Command = [
        *("openssl", "req", "-x509", "-config", "/dev/null", "-noenc", "-days", "1"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"),
        *("-out", f"{folder}/{name}.pem", "-keyout", f"{folder}/{name}-key.pem"),
        *(word for extension in extensions for word in ("-addext", extension)),
    ]
    if name != "root":
        command = [*command, "-CA", folder / "root.pem", "-CAkey", folder / "root-key.pem"]
    require(*run(command, PATIENCE))


def with_tls(fleet: Fleet) -> Redis:
    certify(fleet.folder, "root", "basicConstraints=critical,CA:TRUE")
    certify(fleet.folder, "server", "extendedKeyUsage=serverAuth", "subjectAltName=DNS:localhost")
    certify(fleet.folder, "client", "extendedKeyUsage=clientAuth")
    return Redis(fleet, fleet.folder, certificates=fleet.folder)


def cluster(fleet: Fleet) -> list[Redis]:
    nodes: list[Redis] = []
    for slots in SLOTS:
        bus = free_port()
        node = Redis(fleet, fleet.folder, "--cluster-enabled", "yes", "--cluster-port", str(bus))
        node.ask(f"CLUSTER ADDSLOTSRANGE {slots}")
        for earlier in nodes:
            earlier.ask(f"CLUSTER MEET 127.0.0.1 {node.port} {bus}")
        nodes.append(node)
    formed = eventually(lambda: all("cluster_state:ok" in it.ask("CLUSTER INFO") for it in nodes))
    require(formed, "the cluster did not form")
    return nodes


def the_store_keeps_its_contract(fleet: Fleet) -> None:
    single, secure, nodes = Redis(fleet, fleet.folder), with_tls(fleet), cluster(fleet)
    variables = [
        f"MCP_REDIS={single.url}",
        f"MCP_REDIS_CLUSTER={','.join(node.url for node in nodes)}",
        f"MCP_REDIS_TLS={secure.url}",
        f"MCP_REDIS_CERTIFICATES={fleet.folder}",
    ]
    cargo = ["cargo", "test", "--workspace", "--test", "redis", "--", "--ignored", "--color=never"]
    succeeded, output = run(["env", *variables, *cargo], 900)
    require(succeeded and re.search(r"test result: ok\. [1-9]", output), output)
    for server in (single, secure, *nodes):
        require(server.check_keys(PREFIX), f"the suite left no key on {server.url}")
