"""Stands in for the nodes of a cluster: runs the pods of one namespace, and reports on them to the API server."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.rig.kubernetes_container import Sandbox
from tests.rig.processes import wait_for


class Kubelet:
    """`claims` gives each volume claim's folder. Pods of a component in `held` wait, as if they had no node yet."""

    def __init__(self, kubernetes, namespace, folder, claims):
        self._kubernetes, self._namespace, self._folder, self._claims = kubernetes, namespace, folder, claims
        self._path = f"/api/v1/namespaces/{namespace}"
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)
        self._pods = {}
        self.held = set()

    def __enter__(self):
        self._loop = self._thread.submit(self._run)
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.shutdown()
        for pod in self.pods():
            pod.kill()
            print(pod)  # which pytest shows if the test has failed
        self._loop.result()

    def pods(self, component=None):
        """All that it has been given, deleted or not."""
        return [pod for pod in list(self._pods.values()) if component in (None, pod.component)]

    def until(self, condition, what):
        """As `wait_for`, but gives up when this kubelet has failed."""
        return wait_for(lambda: self._loop.result() if self._loop.done() else condition(), what)

    def _run(self):
        while not self._stopping.wait(0.3):
            wanted = {pod["metadata"]["uid"]: pod for pod in self._kubernetes.get(f"{self._path}/pods")["items"]}
            for uid, manifest in wanted.items():
                if uid not in self._pods:
                    address = f"127.0.1.{len(self._pods) + 1}"
                    sandbox = Sandbox(self._kubernetes, manifest, address, self._folder / uid, self._claims)
                    self._pods[uid] = Pod(manifest, address, sandbox)
            self._publish_names()
            for uid, pod in self._pods.items():
                if uid not in wanted or "deletionTimestamp" in wanted[uid]["metadata"]:
                    pod.kill()
                if uid in wanted and pod.component not in self.held and pod.advance():
                    self._report(pod)

    def _publish_names(self):
        """A service's name leads straight to a ready pod that it selects."""
        addresses = {pod.name: pod.address for pod in self.pods()}
        for service in self._kubernetes.get(f"{self._path}/services")["items"]:
            name, selector = service["metadata"]["name"], service["spec"]["selector"]
            for pod in self.pods():
                if pod.ready and selector.items() <= pod.labels.items():
                    addresses[name] = addresses[f"{name}.{self._namespace}"] = pod.address
        self._kubernetes.names.publish(addresses)

    def _report(self, pod):
        path, headers = f"{self._path}/pods/{pod.name}/status", {"Content-Type": "application/merge-patch+json"}
        response = self._kubernetes.api.patch(path, json={"status": pod.status()}, headers=headers)
        if response.status_code != httpx.codes.NOT_FOUND:  # it may just have been deleted
            response.raise_for_status()


class Pod:
    """Its init containers in turn, and then its one container. `processes` has one for each start."""

    def __init__(self, manifest, address, sandbox):
        self.name, self.labels, self._spec = (
            manifest["metadata"]["name"],
            manifest["metadata"]["labels"],
            manifest["spec"],
        )
        self.address, self._sandbox = address, sandbox
        self.component = self.labels["app.kubernetes.io/component"]
        self.phase, self.ready, self.exit_status, self.processes = "Pending", False, None, []
        [self.container] = self._spec["containers"]
        self._waiting = [*self._spec.get("initContainers", ()), self.container]
        self._killed = False

    def __str__(self):
        return "\n".join([f"Pod {self.name}", *map(str, self.processes)])

    @property
    def running(self):
        return any(process.running for process in self.processes)

    @property
    def output(self):
        return "".join(process.output for process in self.processes)

    def kill(self):
        self._killed, self.ready = True, False
        for process in self.processes:
            process.close()

    def advance(self):
        """Whether its status has changed."""
        before = self.phase, self.ready
        if self.running:
            self.ready = self.phase == "Running" and (self.ready or self._passes_probes())
        elif self.exit_status is None:
            self.ready = False
            self._start_or_end()
        return before != (self.phase, self.ready)

    def status(self):
        ended = self.exit_status is not None
        state = {"terminated": {"exitCode": self.exit_status}, "running": None} if ended else {"running": {}}
        container = {key: self.container[key] for key in ("name", "image")} | {"ready": self.ready, "state": state}
        return {
            "phase": self.phase,
            "conditions": [{"type": kind, "status": str(self.ready)} for kind in ("Ready", "ContainersReady")],
            "containerStatuses": [container],
        }

    def http(self, path, port="http"):
        [number] = (entry["containerPort"] for entry in self.container["ports"] if entry["name"] == port)
        return httpx.get(f"http://{self.address}:{number}{path}", verify=False, trust_env=False)

    def _start_or_end(self):
        status = self.processes[-1].wait() if self.processes else 0
        if not self._killed and self._waiting and status == 0:
            self.processes.append(self._sandbox.start(self._waiting.pop(0)))
            self.phase = "Pending" if self._waiting else "Running"
        elif not self._killed and self._spec["restartPolicy"] == "Always":
            self.processes.append(self._sandbox.start(self.container))
        else:
            self.exit_status = status if status >= 0 else 128 - status
            self.phase = "Failed" if status else "Succeeded"

    def _passes_probes(self):
        probes = [probe["httpGet"] for name, probe in self.container.items() if name.endswith("Probe")]
        try:
            return all(self.http(probe["path"], probe["port"]).is_success for probe in probes)
        except httpx.TransportError:
            return False
