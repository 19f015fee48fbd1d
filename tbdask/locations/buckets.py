"""The connection to S3. boto3 finds each process's own credentials and endpoint, and obstore makes the requests."""

import errno
import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tbdask.errors import S3OutageError, UsageError

if TYPE_CHECKING:
    from obstore.store import RetryConfig, S3Credential, S3Store

    from tbdask.locations.s3 import S3Path

_PATIENCE = timedelta(seconds=20)
_RETRIES: RetryConfig = {
    "max_retries": 100,
    "retry_timeout": _PATIENCE,
    "backoff": {"max_backoff": timedelta(seconds=2)},
}
_CREDENTIALS_LAST = timedelta(minutes=10)  # boto3 renews those that have less left


@functools.cache
def bucket_store(bucket: str) -> S3Store:
    session, endpoint = _session()
    from obstore.store import S3Store

    return S3Store(
        bucket,
        endpoint=endpoint,
        region=session.region_name or "us-east-1",
        credential_provider=None if _is_anonymous() else _credentials,
        client_options={"allow_http": True, "read_timeout": _PATIENCE, "timeout": timedelta(hours=1)},
        retry_config=_RETRIES,
    )


@contextmanager
def requesting(path: S3Path) -> Iterator[S3Store]:
    """Faults are told in tbdask's own words, as a server's reply can repeat the access key and the session token."""
    store = bucket_store(path.bucket)
    from obstore import exceptions

    try:
        yield store
    except (FileNotFoundError, exceptions.BaseError) as error:
        code = match[1] if (match := re.search(r"<Code>(\w+)</Code>", str(error))) else ""
        if code == "NoSuchBucket":
            raise UsageError(f"{path}: {_server()} has no bucket '{path.bucket}'. Check its name.") from None
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(errno.ENOENT, "No such file", str(path)) from None
        if isinstance(error, exceptions.PreconditionError):
            raise OSError(errno.EBUSY, "Replaced while it was being read", str(path)) from None
        if isinstance(error, exceptions.InvalidPathError):
            raise OSError(errno.EINVAL, "A key has an empty part or a control character", str(path)) from None
        if isinstance(
            error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError
        ) or "403 Forbidden" in str(error):
            refusal = f"{_server()} refuses these S3 credentials ({code or 'AccessDenied'})"
            raise PermissionError(errno.EACCES, refusal, str(path)) from None
        raise S3OutageError(
            f"S3 at {_server()} {f'answers {code}' if code else 'gives no usable answer'} for s3://{path.bucket}. "
            "Check the server, the network, AWS_ENDPOINT_URL and AWS_REGION."
        ) from None


@functools.cache
def _session() -> tuple[Any, str]:
    """And the endpoint that it would use."""
    try:
        import boto3
        import obstore  # noqa: F401
        from botocore import UNSIGNED, config, exceptions
    except ImportError as error:
        raise UsageError(f"s3:// needs {error.name}. In tbdask's folder, run: pip install '.[s3]'") from None
    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION", "").strip() or None)
        if not _is_anonymous() and not session.get_credentials():
            raise UsageError(
                "No S3 credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; "
                "or AWS_SKIP_SIGNATURE=true for a public bucket."
            )
        return session, session.client("s3", config=config.Config(signature_version=UNSIGNED)).meta.endpoint_url.strip()
    except exceptions.BotoCoreError as error:
        raise UsageError(f"The settings for S3 cannot be used: {error}") from None
    except ValueError:  # Its text repeats the endpoint, with any password.
        raise UsageError("AWS_ENDPOINT_URL must be a URL such as https://s3.example.org:9000.") from None


def _is_anonymous() -> bool:
    return os.environ.get("AWS_SKIP_SIGNATURE", "").lower() == "true"


def _credentials() -> S3Credential:
    """A secret that was made with `echo` ends in a newline."""
    keys = _session()[0].get_credentials().get_frozen_credentials()
    return {
        "access_key_id": keys.access_key.strip(),
        "secret_access_key": keys.secret_key.strip(),
        "token": keys.token and keys.token.strip(),
        "expires_at": datetime.now(UTC) + _CREDENTIALS_LAST,
    }


def _server() -> str:
    return urlsplit(_session()[1]).netloc.rpartition("@")[2]
