"""deploy/kubernetes on a real control plane, with a stand-in for its nodes. The routes are `cohort` and `operator`."""

import json
import socket
import ssl
import subprocess

import pytest
import yaml

from tbdask.pipeline.cluster import WORKER_ENVIRONMENT
from tests.rig import outputs
from tests.rig.kubernetes import Kubernetes, tool
from tests.rig.kubernetes_network import loopback_only
from tests.rig.kubernetes_site import MANIFESTS, Site
from tests.rig.processes import PATIENCE
from tests.rig.s3 import SECRET, S3Server

both_routes = pytest.mark.parametrize("route", ["cohort", "operator"])


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with loopback_only(), Kubernetes(tmp_path_factory.mktemp("kubernetes")) as kubernetes:
        yield kubernetes


@pytest.fixture
def site(kubernetes, tmp_path):
    site = Site(kubernetes, tmp_path)
    with site.kubelet:
        yield site
    site.kubectl("delete", "namespace", site.namespace, "--wait=false")


def build(folder):
    return list(yaml.safe_load_all(subprocess.check_output([tool("kustomize"), "build", folder])))


def pod_templates(objects):
    """By component."""
    templates = [each["spec"]["template"] for each in objects if each["kind"] in ("Deployment", "Job")]
    for spec in (each["spec"] for each in objects if each["kind"] == "DaskJob"):
        templates += spec["job"], *spec["cluster"]["spec"].values()
    return {
        each["metadata"]["labels"]["app.kubernetes.io/component"]: {key: each[key] for key in ("metadata", "spec")}
        for each in templates
    }


def try_template(site, template):
    """Pod Security does not look inside a DaskJob, so its pods are shown to the server in another way."""
    manifest = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "trial"}, "template": template}
    (path := site.manifests / "trial.json").write_text(json.dumps(manifest))
    return site.kubectl("create", "--dry-run=server", "--filename", path)


def accepts(scheduler, tls):
    """Whether it greets a client that has the certificate in this folder, or none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if tls:
        context.load_cert_chain(tls / "tls.crt", tls / "tls.key")
    try:
        with context.wrap_socket(socket.create_connection((scheduler.address, 8786), PATIENCE)) as connection:
            return bool(connection.recv(1))
    except ssl.SSLError, ConnectionResetError:
        return False


@both_routes
@pytest.mark.parametrize("storage", ["s3", "volume"])
def test_restricted_pod_security_admits_every_variant(site, route, storage):
    site.configure(storage, "/data")
    objects = build(site.manifests / route)
    assert site.apply(route, "--dry-run=server").count("created (server dry run)") == len(objects)

    templates = pod_templates(objects)
    assert templates.keys() == {"scheduler", "worker", "run"}
    assert all("created" in try_template(site, template) for template in templates.values())


def test_pod_security_is_in_force_in_these_tests(site):
    worker = pod_templates(build(MANIFESTS / "cohort"))["worker"]
    del worker["spec"]["securityContext"]["runAsNonRoot"]
    with pytest.raises(RuntimeError, match=r"would violate PodSecurity.*runAsNonRoot"):
        try_template(site, worker)


@both_routes
def test_workers_have_the_environment_of_local_ones(route):
    [container] = pod_templates(build(MANIFESTS / route))["worker"]["spec"]["containers"]
    assert WORKER_ENVIRONMENT.items() <= {each["name"]: each.get("value") for each in container["env"]}.items()


@both_routes
def test_the_scheduler_gets_no_credentials(route):
    templates = pod_templates(build(MANIFESTS / route))
    assert {name for name, template in templates.items() if "tbdask-s3" in str(template)} == {"worker", "run"}


@both_routes
def test_the_network_policy_covers_every_pod(route):
    objects = build(MANIFESTS / route)
    [policy] = (
        each["spec"] for each in objects if (each["kind"], each["metadata"]["name"]) == ("NetworkPolicy", "tbdask")
    )
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    for template in pod_templates(objects).values():
        assert policy["podSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()


def test_a_job_waits_for_its_scheduler_and_gives_the_tables_of_a_local_run(cohort, reference, site):
    site.volume.fill(cohort)
    site.configure("volume", "/data")
    site.kubelet.held = {"scheduler", "worker"}
    site.apply("cohort")

    [run] = site.kubelet.until(lambda: site.kubelet.pods("run"), "the Job's pod")
    site.kubelet.until(lambda: run.output.count("/dev/tcp/") >= 2, "a second look for the scheduler")
    assert run.phase == "Pending"
    site.kubelet.held = set()

    assert site.job_ending()["type"] == "Complete"
    outputs.assert_same_tables(site.volume / "out", reference)
    assert site.kubelet.pods("run") == [run]

    [scheduler], workers = site.kubelet.pods("scheduler"), site.kubelet.pods("worker")
    assert [worker.ready for worker in workers] == [True, True]
    assert all(f"Register worker addr: tls://{worker.address}:" in scheduler.output for worker in workers)
    assert scheduler.http("/json/identity.json").status_code == scheduler.http("/api/v1").status_code == 404
    assert accepts(scheduler, site.tls)
    assert not accepts(scheduler, None)

    site.kubectl("delete", "--kustomize", site.manifests / "cohort")
    site.until_cleaned_up()


def test_a_job_that_loses_its_scheduler_resumes_by_itself(cohort, reference, site):
    out = site.volume.fill(cohort) / "out"
    site.configure("volume", "/data", workers=1)
    site.apply("cohort")

    finished = site.kubelet.until(lambda: outputs.records(out), "a finished stage")
    [scheduler] = site.kubelet.pods("scheduler")
    site.kubectl("delete", "pod", scheduler.name)

    assert site.job_ending()["type"] == "Complete"
    assert [pod.exit_status for pod in site.kubelet.pods("run")] == [3, 0]
    assert not outputs.redone(out, finished)
    outputs.assert_same_tables(out, reference)


def test_a_job_is_tried_again_if_it_cannot_start_but_not_if_scans_fail(site):
    site.configure("volume", "/data", workers=1)
    (site.manifests / "cohort/job.toml").write_text("")
    site.apply("cohort")

    site.kubelet.until(lambda: any(pod.exit_status for pod in site.kubelet.pods("run")), "a run to find no scans")
    (site.volume / "scans/broken.nii.gz").write(b"not a scan")

    assert site.job_ending().items() >= {"type": "Failed", "reason": "PodFailurePolicy"}.items()
    assert [pod.exit_status for pod in site.kubelet.pods("run")] == [2, 1]


def test_the_operator_scales_up_gives_the_same_tables_on_s3_and_cleans_up(
    cohort, reference, kubernetes, site, keep, tmp_path
):
    operator = keep(kubernetes.operator())
    s3 = keep(S3Server(tmp_path))  # the session's server is on another network
    root = s3.place().fill(cohort)
    site.kubectl("create", "secret", "generic", "tbdask-s3", *(f"--from-literal={n}={v}" for n, v in s3.env.items()))
    site.configure("s3", root)
    site.kubelet.held = {"run"}  # so short a run could end before the autoscaler has begun
    site.apply("operator")

    operator.until_printed("Not autoscaling tbdask with 1 workers")
    assert len(site.kubelet.pods("worker")) == 1
    site.kubelet.held = set()

    assert site.dask_job_ending() == "Successful"
    assert len(site.kubelet.pods("worker")) >= 2
    outputs.assert_same_tables(root / "out", reference)

    site.until_cleaned_up()
    site.kubelet.until(lambda: not site.objects("kubernetes.dask.org", "daskautoscalers"), "the autoscaler to go")
    [scheduler] = site.kubelet.pods("scheduler")
    assert "name: tbdask-default-worker-" in scheduler.output  # by which the operator removes a retired one
    assert not any(SECRET in pod.output for pod in site.kubelet.pods())
