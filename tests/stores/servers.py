"""Real Redis servers, on loopback and free ports. REDIS_SERVER names another program, as Valkey."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from urllib.parse import quote

import pytest
import redis
import trustme
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.ports import reserved_port

HOST = "127.0.0.1"
SLOTS = 16_384
PROGRAM = os.environ.get("REDIS_SERVER", "redis-server")


def wait_until(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


class RedisServer:
    """`with RedisServer(directory) as server:` runs one at `server.url`. It saves no data."""

    GREETING = "Ready to accept"

    def __init__(self, directory, *, password=None, tls=False, cluster=False, settings=None):
        """`tls` may be the `trustme.CA` to use."""
        if shutil.which(PROGRAM) is None:
            pytest.skip(f"{PROGRAM} is not installed")
        directory.mkdir(parents=True, exist_ok=True)
        self.port, bus_port = reserved_port(), reserved_port()
        self.bus_port = bus_port if cluster else None
        self.password = password
        self._log = directory / "redis.log"
        self._process = None
        self._settings = {"bind": HOST, "port": self.port, "dir": directory, "save": ""}
        self._settings |= {"logfile": self._log, "repl-diskless-sync-delay": 0} | (settings or {})
        self._arguments = []
        credentials = f":{quote(password, safe='')}@" if password else ""
        self.url = f"{'rediss' if tls else 'redis'}://{credentials}{HOST}:{self.port}"
        if password:
            self._settings["requirepass"] = password
        if cluster:
            self._settings |= {"cluster-enabled": "yes", "cluster-port": bus_port}
        if tls:
            authority = trustme.CA() if tls is True else tls
            ca, certificate = directory / "ca.pem", directory / "own.pem"
            authority.cert_pem.write_to_path(ca)
            authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(certificate)
            self._settings |= {"port": 0, "tls-port": self.port, "tls-auth-clients": "no"}
            self._settings |= {"tls-cert-file": certificate, "tls-key-file": certificate}
            self._settings |= {"tls-ca-cert-file": ca, "tls-cluster": "yes"}
            self.url += f"?ssl_ca_certs={quote(str(ca))}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        """Start it, empty and on the same port as before, and wait until it answers."""
        assert self._process is None, "it is running"
        options = [str(part) for k, v in self._settings.items() for part in (f"--{k}", v)]
        self._process = subprocess.Popen(
            [PROGRAM, *self._arguments, *options], stdin=subprocess.DEVNULL
        )
        try:
            wait_until(self._answers, "Redis to start")
        except BaseException:
            self.stop()
            raise

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Its connections stay open, and nothing is answered until `thaw`."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def client(self, **options):
        """A blocking client, to use in a `with`."""
        return redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0), **options)

    def command(self, *words):
        with self.client() as client:
            return client.execute_command(*words)

    def flush(self):
        self.command("FLUSHALL")

    def cut_subscriptions(self):
        """Close each subscriber's connection, and return how many there were."""
        return self.command("CLIENT", "KILL", "TYPE", "pubsub")

    def _answers(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Redis ended:\n{self._log.read_text()}")
        # Its own log comes first, so that a port that another process took is never spoken to.
        ready = f"{self._process.pid}:"
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return any(x.startswith(ready) and self.GREETING in x for x in lines)

    def follow(self, primary):
        self.command("REPLICAOF", HOST, primary.port)
        wait_until(lambda: self.command("INFO")["master_link_status"] == "up", "the replica")


class Sentinel(RedisServer):
    """It watches the service `cache`, and may fail it over by itself."""

    GREETING = "+monitor"

    def __init__(self, directory, primary, password=None):
        super().__init__(directory, password=password)
        del self._settings["save"], self._settings["repl-diskless-sync-delay"]
        file = directory / "sentinel.conf"
        file.write_text(
            f"sentinel monitor cache {HOST} {primary.port} 1\n"
            "sentinel down-after-milliseconds cache 1000\n"
            "sentinel failover-timeout cache 3000\n"
            + (f"sentinel auth-pass cache {primary.password}\n" if primary.password else "")
        )
        self._arguments = [file, "--sentinel"]

    def primary_port(self):
        with self.client(protocol=2) as client:
            return int(client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache")[1])

    def wait_for_replica(self):
        def is_known():
            with self.client(protocol=2) as client:
                replicas = client.execute_command("SENTINEL", "REPLICAS", "cache")
            return any(b"ok" in each and b"slave" in each for each in replicas)

        wait_until(is_known, "the sentinel to find the replica")


class RedisCluster:
    """`with RedisCluster(directory) as cluster:` runs three primaries, `cluster.nodes`."""

    def __init__(self, directory, *, tls=False):
        self._directory, self._tls = directory, tls and trustme.CA()
        self.nodes = []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for index in range(3):
                node = RedisServer(self._directory / str(index), cluster=True, tls=self._tls)
                self.nodes.append(stack.enter_context(node))
                slots = SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1
                node.command("CLUSTER", "ADDSLOTSRANGE", *slots)
                node.command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
                for other in self.nodes[:-1]:
                    node.command("CLUSTER", "MEET", HOST, other.port, other.bus_port)
            self.wait_until_ready()
            self._stack = stack.pop_all()
        self.url = f"redis+cluster://{HOST}:{self.nodes[0].port}"
        if self._tls:
            self.url += f"?ssl=true&{self.nodes[0].url.partition('?')[2]}"
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def add_node(self):
        """A primary with no slots, once every node knows of it."""
        folder = self._directory / str(len(self.nodes))
        node = self._stack.enter_context(RedisServer(folder, cluster=True, tls=self._tls))
        for other in self.nodes:
            node.command("CLUSTER", "MEET", HOST, other.port, other.bus_port)
        self.nodes.append(node)

        def knows_all(each):
            flags = [known["flags"] for known in each.command("CLUSTER NODES").values()]
            return sum("master" in known for known in flags) == len(self.nodes)

        wait_until(lambda: all(map(knows_all, self.nodes)), "the nodes to meet")
        self.wait_until_ready()
        return node

    def migrate(self, source, target, *, finish=True):
        """Move every key of one node to another, and with `finish` their slots too."""
        ids = {node: node.command("CLUSTER", "MYID") for node in (source, target)}
        for key in source.command("KEYS", "*"):
            slot = source.command("CLUSTER", "KEYSLOT", key)
            target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", ids[source])
            source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", ids[target])
            source.command("MIGRATE", HOST, target.port, key, 0, 5000)
            for node in dict.fromkeys([target, source, *self.nodes]) if finish else ():
                node.command("CLUSTER", "SETSLOT", slot, "NODE", ids[target])

    def wait_until_ready(self):
        def ready():
            return all(n.command("CLUSTER INFO")["cluster_state"] == "ok" for n in self.nodes)

        wait_until(ready, "the cluster to form")

    def flush(self):
        for node in self.nodes:
            node.flush()

    def cut_subscriptions(self):
        return sum(node.cut_subscriptions() for node in self.nodes)
