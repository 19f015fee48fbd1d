"""Keeps one broken TLS connection from breaking another.

After a failed write, Python leaves the error in OpenSSL's queue, and the thread's next read takes it for its own
(https://github.com/python/cpython/issues/148594). So a peer that leaves could cut the scheduler off from the run.
"""

import functools
import ssl
from contextlib import suppress

from tornado.iostream import SSLIOStream


@functools.cache
def isolate_tls_failures() -> None:
    """For the whole process. A stream closes as soon as it fails, before any other is served."""
    close, context = SSLIOStream.close_fd, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def close_and_forget(stream: SSLIOStream) -> None:
        close(stream)
        with suppress(ssl.SSLError):
            context.set_ciphers("none")  # Python has no call to empty the queue, but empties it to refuse this.

    SSLIOStream.close_fd = close_and_forget  # type: ignore[assignment,method-assign]
