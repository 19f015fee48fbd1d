"""A real Kubernetes control plane with throwaway credentials. It takes fixed ports, so start it in `loopback_only`."""

import contextlib
import json
import secrets
import shutil
import ssl
import subprocess
from importlib.util import find_spec
from pathlib import Path

import httpx

from tests.rig.kubernetes_network import Names
from tests.rig.processes import LOOPBACK, Process, python

_SERVER, _ETCD = f"https://{LOOPBACK}:6443", f"http://{LOOPBACK}:2379"
_CONTROLLERS = "deployment,replicaset,job,garbagecollector,serviceaccount,namespace"


def tool(name):
    if not (path := shutil.which(name)):
        raise FileNotFoundError(f"`{name}` is not on PATH. `make test-cluster` installs it in .tools/bin.")
    return Path(path).absolute()


class Kubernetes:
    """etcd, the API server and the controllers, with the Dask operator's resource types. It has no node."""

    def __init__(self, folder):
        self._folder = folder
        self._config = folder / "kubeconfig"
        self.names = Names(folder)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def kubectl(self, *arguments):
        options = f"--kubeconfig={self._config}", f"--cache-dir={self._folder / 'cache'}"
        done = subprocess.run([tool("kubectl"), *options, *arguments], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(map(str, arguments))}:\n{done.stderr}")
        return done.stdout

    def get(self, path, **parameters):
        return self.api.get(path, params=parameters).raise_for_status().json()

    def operator(self):
        """The Dask operator, as its chart runs it, but with all rights."""
        under = tool("bwrap"), "--dev-bind", "/", "/", *self.names.options
        arguments = "run", "-m", "dask_kubernetes.operator.controller", "--all-namespaces", "--standalone", "--verbose"
        return python("kopf", *arguments, folder=self._folder, env={"KUBECONFIG": str(self._config)}, under=under)

    def _start(self, stack):
        def start(name, flags):
            command = tool(name), *(f"--{flag}={value}" for flag, value in flags.items())
            return stack.enter_context(Process(*command, folder=self._folder))

        certificate, key, token = self._make_credentials()
        trust, headers = ssl.create_default_context(cafile=certificate), {"Authorization": f"Bearer {token}"}
        client = httpx.Client(base_url=_SERVER, verify=trust, headers=headers, timeout=60, trust_env=False)
        self.api = stack.enter_context(client)

        start("etcd", {"listen-client-urls": _ETCD, "advertise-client-urls": _ETCD})
        server = start(
            "kube-apiserver",
            {
                "etcd-servers": _ETCD,
                "bind-address": LOOPBACK,
                "advertise-address": LOOPBACK,
                "endpoint-reconciler-type": "none",  # which would refuse a loopback address
                "service-cluster-ip-range": "10.0.0.0/24",
                "tls-cert-file": certificate,
                "tls-private-key-file": key,
                "token-auth-file": self._folder / "tokens.csv",
                "authorization-mode": "RBAC",
                "service-account-issuer": _SERVER,
                "service-account-key-file": certificate,
                "service-account-signing-key-file": key,
            },
        )
        server.until(self._ready, "the API server")

        # Before the garbage collector starts, which looks for new types only twice a minute.
        self.kubectl("create", "--filename", _operator_chart() / "crds")
        server.until(self._types_established, "the operator's resource types")
        flags = {"kubeconfig": self._config, "controllers": _CONTROLLERS, "leader-elect": "false", "secure-port": 0}
        controllers = start("kube-controller-manager", flags)
        controllers.until(lambda: self.get("/api/v1/serviceaccounts")["items"], "the controllers")

    def _make_credentials(self):
        certificate, key, token = self._folder / "server.crt", self._folder / "server.key", secrets.token_hex()
        request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:{LOOPBACK}"
        subprocess.run(
            ["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
        )
        (self._folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": _SERVER, "certificate-authority": str(certificate)}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._config.write_text(json.dumps(config))
        return certificate, key, token

    def _types_established(self):
        """`kubectl wait` fails on a type that has no conditions yet."""
        types = self.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"]
        conditions = [each.get("status", {}).get("conditions") or [] for each in types]
        return all(("Established", "True") in {(one["type"], one["status"]) for one in own} for own in conditions)

    def _ready(self):
        try:
            return self.api.get("/readyz").is_success
        except httpx.TransportError:
            return False


def _operator_chart():
    package = Path(find_spec("dask_kubernetes").origin).parent
    return package / "operator" / "deployment" / "helm" / "dask-kubernetes-operator"
