"""deploy/certificates.sh. That Dask accepts what it makes is shown by every test that uses TLS."""

import subprocess

import pytest

from tests.rig.cluster import make_certificates
from tests.rig.places import Folder


def test_only_its_owner_can_read_the_key_and_the_authority_keeps_none(tmp_path):
    folder = make_certificates(tmp_path / "a new" / "folder")
    assert Folder(folder).names() == ["ca.crt", "tls.crt", "tls.key"]
    assert (folder / "tls.key").stat().st_mode & 0o777 == 0o600


def test_the_certificate_passes_the_strict_checks_of_newer_pythons(tmp_path):
    make_certificates(tmp_path)
    verify = "openssl", "verify", "-x509_strict", "-CAfile", "ca.crt", "tls.crt"
    assert subprocess.check_output(verify, cwd=tmp_path, text=True) == "tls.crt: OK\n"


def test_certificates_are_never_replaced(tmp_path):
    before = Folder(make_certificates(tmp_path)).contents()
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        make_certificates(tmp_path)
    assert b"ca.crt exists" in refusal.value.stderr
    assert Folder(tmp_path).contents() == before
