"""A pod's container as a process under bubblewrap, whose image is this Python environment and this copy of tbdask."""

import base64
import re
import sys
from pathlib import Path

from kubernetes.utils import parse_quantity

import tbdask
from tests.rig.kubernetes import tool
from tests.rig.processes import Process

_PACKAGE = Path(tbdask.__file__).parent
_IMAGE = "/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, sys.prefix
_IMAGE_ENV = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin", "PYTHONPATH": str(_PACKAGE.parent), "HOME": "/tmp"}


class Sandbox:
    """What the containers of one pod share: a host name, an address and volumes. They see no other files."""

    def __init__(self, kubernetes, pod, address, folder, claims):
        self._kubernetes, self._address, self._folder, self._claims = kubernetes, address, folder, claims
        self._name, self._namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self._volumes = {volume["name"]: self._volume(volume) for volume in pod["spec"]["volumes"]}

    def start(self, container):
        env = self._environment(container)
        words = *container.get("command", ()), *container.get("args", ())
        command = (re.sub(r"\$\((\w+)\)", lambda name: env.get(name[1], name[0]), word) for word in words)
        return Process(tool("bwrap"), *self._options(container), *command, folder=self._folder, env=_IMAGE_ENV | env)

    def _options(self, container):
        yield from ("--unshare-uts", "--hostname", self._name, "--unshare-pid", "--cap-drop", "ALL")
        yield from ("--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--chdir", "/tmp")
        for mount in container.get("volumeMounts", ()):
            yield from ("--ro-bind" if mount.get("readOnly") else "--bind", self._volumes[mount["name"]])
            yield mount["mountPath"]
        for path in _IMAGE:
            yield from ("--ro-bind-try", path, path)
        yield from ("--bind", _PACKAGE, _PACKAGE)  # writable, or Numba would not read its cache there
        yield from self._kubernetes.names.options
        if container["securityContext"].get("readOnlyRootFilesystem"):
            yield from ("--remount-ro", "/")

    def _environment(self, container):
        env = {}
        for source in container.get("envFrom", ()):
            env |= self._secret(source["secretRef"]["name"])
        for variable in container.get("env", ()):
            match variable:
                case {"value": value}:
                    pass
                case {"valueFrom": {"configMapKeyRef": {"name": name, "key": key}}}:
                    value = self._config_map(name)[key]
                case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                    value = self._address
                case {"valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}:
                    value = str(parse_quantity(container["resources"]["limits"]["memory"]))
                case _:
                    raise NotImplementedError(variable)
            env[variable["name"]] = value
        return env

    def _volume(self, volume):
        match volume:
            case {"persistentVolumeClaim": {"claimName": name}}:
                return self._claims[name]
            case {"secret": {"secretName": name}}:
                files = self._secret(name)
            case {"configMap": {"name": name}}:
                files = self._config_map(name)
            case {"emptyDir": _}:
                files = {}
            case _:
                raise NotImplementedError(volume)
        folder = self._folder / volume["name"]
        folder.mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    def _secret(self, name):
        return {key: base64.b64decode(value).decode() for key, value in self._data("secrets", name).items()}

    def _config_map(self, name):
        return self._data("configmaps", name)

    def _data(self, kind, name):
        return self._kubernetes.get(f"/api/v1/namespaces/{self._namespace}/{kind}/{name}")["data"]
