"""An S3 server on loopback. It is SeaweedFS, which checks secrets and keeps its objects across a restart."""

import contextlib
import json
import shutil
import tempfile
import uuid
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.rig.places import Prefix
from tests.rig.processes import LOOPBACK, Process, free_ports

# Unlike any other text, so that a search shows whether they have leaked.
KEY_ID, SECRET = "PLANTEDKEYID7Q4XW2ZT", "plantedSecret9f3Kq7Lm2Xv8Rb5Tz1Wd6Hn4Jc0"
BUCKET, REGION = "tests", "us-east-1"

_SERVICES = "s3", "master", "volume", "filer"
_PORTS = [f"{service}.{port}" for service in _SERVICES for port in ("port", "port.grpc")]


class S3Server:
    """Runs while it is entered. `env` is all that a process needs to use it."""

    def __init__(self, folder):
        self._data = Path(tempfile.mkdtemp(prefix="s3-", dir=folder))
        self._ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self._gateway = None
        self.endpoint = f"http://{LOOPBACK}:{self._ports['s3.port']}"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            region_name=REGION,
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for service in _SERVICES:  # no option moves these sockets
                socket = Path(f"/tmp/seaweedfs-{service}-grpc-{self._ports[f'{service}.port.grpc']}.sock")
                stack.callback(socket.unlink, missing_ok=True)
            stack.enter_context(self._storage())
            stack.callback(self.stop)
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def place(self):
        """A prefix that holds nothing yet."""
        return Prefix(self.client, BUCKET, uuid.uuid4().hex[:8])

    def start(self):
        """At the same address and with the same objects as before."""
        if not self._gateway:
            self._gateway = self._new_gateway()
            self._gateway.until(self._stores, "the S3 server")

    def stop(self):
        """Without warning, as in an outage. The storage behind the gateway stays up, as it takes 20 s to start."""
        if self._gateway:
            self._gateway.close()
            self._gateway = None

    def _storage(self):
        options = {name: port for name, port in self._ports.items() if not name.startswith("s3.")} | {
            "dir": self._data,
            "ip": LOOPBACK,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "filer": "true",
            "filer.localSocket": "filer.sock",
        }
        return self._weed("server", options)

    def _new_gateway(self):
        identity = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        config = self._data / "s3.json"
        config.write_text(json.dumps({"identities": [identity]}))
        options = {
            "config": config,
            "filer": f"{LOOPBACK}:{self._ports['filer.port']}.{self._ports['filer.port.grpc']}",
            "port": self._ports["s3.port"],
            "port.grpc": self._ports["s3.port.grpc"],
            "port.iceberg": 0,
            "localSocket": "s3.sock",
        }
        return self._weed("s3", options)

    def _weed(self, command, options):
        if not (weed := shutil.which("weed")):
            raise FileNotFoundError("SeaweedFS's `weed` is not on PATH. `make test-cluster` installs it in .tools/bin.")
        flags = (f"-{name}={value}" for name, value in options.items())
        return Process(Path(weed).absolute(), command, f"-ip.bind={LOOPBACK}", *flags, folder=self._data)

    def _stores(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            for key in ("ready/1", "ready/2"):  # a new server stalls on its second write, while it makes volumes
                self.client.put_object(Bucket=BUCKET, Key=key, Body=b"ready")
        except BotoCoreError, ClientError:
            return False
        return True
