"""The steps of docs/kubernetes.md, as a user takes them."""

import contextlib
import shutil
import uuid
from pathlib import Path

import yaml

from tests.rig.cluster import make_certificates
from tests.rig.kubernetes_kubelet import Kubelet
from tests.rig.places import Folder

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kubernetes"


class Site:
    """A user's namespace, volume, and copy of the manifests."""

    def __init__(self, kubernetes, folder):
        self._kubernetes = kubernetes
        self.namespace = f"tbdask-{uuid.uuid4().hex[:8]}"
        self.manifests = shutil.copytree(MANIFESTS, folder / "manifests")
        self.tls = make_certificates(folder / "tls")
        self.volume = Folder(folder / "volume")
        self.volume.path.mkdir()
        self.kubelet = Kubelet(kubernetes, self.namespace, folder / "pods", {"tbdask-data": self.volume.path})

        self.kubectl("create", "namespace", self.namespace)
        policies = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        self.kubectl("label", "namespace", self.namespace, *policies)
        self.kubectl("create", "secret", "generic", "tbdask-tls", f"--from-file={self.tls}")

    def kubectl(self, *arguments):
        """Pod Security only warns of a template that it would refuse as a pod, so a warning is an error."""
        return self._kubernetes.kubectl("--namespace", self.namespace, "--warnings-as-errors", *arguments)

    def objects(self, group, kind):
        return self._kubernetes.get(f"/apis/{group}/v1/namespaces/{self.namespace}/{kind}")["items"]

    def configure(self, storage, root, workers=2):
        """For the cohort in `root`, with its results in `root`/out."""
        with self._editing("cohort/kustomization.yaml") as cohort:
            cohort["components"] = [f"../{storage}"]
            cohort["replicas"][0]["count"] = workers
            cohort["configMapGenerator"][0]["literals"] = [f"SCANS={root}/scans", f"OUT={root}/out"]
        with self._editing("operator/autoscaler.yaml") as autoscaler:
            autoscaler["spec"]["maximum"] = workers
        (self.manifests / "cohort/job.toml").write_text(f'masks = "{root}/masks"\nlabels = "{root}/labels.csv"\n')

    def apply(self, route, *options):
        return self.kubectl("apply", "--kustomize", self.manifests / route, *options)

    def job_ending(self):
        """Waits for the Job's last condition."""

        def ending():
            [job] = self.objects("batch", "jobs")
            return [each for each in job["status"].get("conditions", ()) if each["type"] in ("Complete", "Failed")]

        [condition] = self.kubelet.until(ending, "the Job's end")
        return condition

    def dask_job_ending(self):
        """Waits for the DaskJob's last status."""

        def ending():
            [job] = self.objects("kubernetes.dask.org", "daskjobs")
            return "endTime" in job.get("status", {}) and job["status"]["jobStatus"]

        return self.kubelet.until(ending, "the DaskJob's end")

    def until_cleaned_up(self):
        self.kubelet.until(lambda: not self.objects("apps", "deployments"), "the deployments to go")
        self.kubelet.until(lambda: not any(pod.running for pod in self.kubelet.pods()), "the pods to go")

    @contextlib.contextmanager
    def _editing(self, name):
        manifest = yaml.safe_load((self.manifests / name).read_text())
        yield manifest
        (self.manifests / name).write_text(yaml.safe_dump(manifest))
