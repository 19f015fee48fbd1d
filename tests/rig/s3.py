"""An S3 server on loopback. It is SeaweedFS, which checks secrets and keeps its objects across a restart."""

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
        self._process = None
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
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def place(self):
        """A prefix that holds nothing yet."""
        return Prefix(self.client, BUCKET, uuid.uuid4().hex[:8])

    def start(self):
        """At the same address and with the same objects as before."""
        if self._process:
            return
        if not (weed := shutil.which("weed")):
            raise FileNotFoundError("SeaweedFS's `weed` is not on PATH. `make test-cluster` installs it in .tools/bin.")
        identity = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        (self._data / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = self._ports | {
            "dir": self._data,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": self._data / "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        shutil.rmtree(self._data / f"m{self._ports['master.port']}", ignore_errors=True)  # spares a 20 s election
        flags = (f"-{name}={value}" for name, value in options.items())
        self._process = Process(Path(weed).absolute(), "server", *flags, folder=self._data)
        try:
            self._process.until(self._stores, "the S3 server")
        except BaseException:
            self.stop()
            raise

    def stop(self):
        """Without warning, as in an outage."""
        if self._process:
            self._process.close()
            self._process = None
            for service in _SERVICES:  # no option moves these
                port = self._ports[f"{service}.port.grpc"]
                Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def _stores(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
        except (BotoCoreError, ClientError):
            return False
        return True
