"""Real Valkey servers, and a proxy that can hold their replies back."""

import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import redis


def until(condition):
    """Waits for what another thread or process will do."""
    while not condition():
        time.sleep(0.002)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def valkey(folder, *options):
    port = free_port()
    command = ["valkey-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", folder, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: server.poll() is not None or is_listening(port))
            assert server.poll() is None
            yield port
        finally:
            server.kill()


@contextmanager
def valkey_cluster(folder):
    with ExitStack() as stack:
        ports, nodes, buses = [], [], [free_port() for _ in range(3)]
        for at, bus in enumerate(buses):
            options = ["--cluster-enabled", "yes", "--cluster-port", str(bus), "--cluster-config-file", f"{at}.conf"]
            ports.append(stack.enter_context(valkey(folder, *options)))
            nodes.append(stack.enter_context(redis.Redis("127.0.0.1", ports[at])))
            nodes[at].execute_command("CLUSTER", "ADDSLOTSRANGE", 16384 * at // 3, 16384 * (at + 1) // 3 - 1)
            nodes[at].execute_command("CLUSTER", "MEET", "127.0.0.1", ports[0], buses[0])
        until(lambda: all(b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO") for node in nodes))
        yield ports


class Proxy:
    """Passes commands to a server. While `flowing` is clear, it holds the replies."""

    def __init__(self, target):
        self.flowing, self.is_holding, self.is_down = threading.Event(), False, False
        self.flowing.set()
        self._target, self._sockets = target, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Drops the connections so far."""
        while self._sockets:
            self._drop(self._sockets.pop())

    def close(self):
        self._drop(self._listener)
        self.cut()
        self.flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.is_down:
                    self._drop(client)
                    continue
                server = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [client, server]
                for ends in [(client, server, False), (server, client, True)]:
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink, is_reply):
        with suppress(OSError):
            while data := source.recv(65_536):
                if is_reply and not self.flowing.is_set():
                    self.is_holding = True
                    self.flowing.wait()
                    self.is_holding = False
                sink.sendall(data)
        self._drop(sink)

    @staticmethod
    def _drop(connection):
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        connection.close()
