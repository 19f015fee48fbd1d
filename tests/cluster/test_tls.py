import asyncio
import socket
import ssl
import struct
from contextlib import ExitStack

import pytest
from tornado.iostream import SSLIOStream, StreamClosedError

from tbdask.pipeline.tls import isolate_tls_failures
from tests.rig.cluster import make_certificates
from tests.rig.processes import LOOPBACK

RESET_ON_CLOSING = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)


async def connected(tls, keep):
    """A server's stream, and its peer's socket."""
    serving, joining = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    serving.load_cert_chain(tls / "tls.crt", tls / "tls.key")
    joining.load_verify_locations(tls / "ca.crt")
    joining.check_hostname = False
    with socket.create_server((LOOPBACK, 0)) as listener:
        peer, own = socket.create_connection(listener.getsockname()), listener.accept()[0]
    stream = SSLIOStream(serving.wrap_socket(own, server_side=True, do_handshake_on_connect=False))
    keep.callback(stream.close)
    _, peer = await asyncio.gather(stream.wait_for_handshake(), asyncio.to_thread(joining.wrap_socket, peer))
    return stream, keep.enter_context(peer)


def test_a_peer_that_leaves_does_not_close_anothers_connection(tmp_path):
    async def heard(tls):
        with ExitStack() as keep:
            (to_leaver, leaver), (to_stayer, stayer) = await connected(tls, keep), await connected(tls, keep)
            leaver.setsockopt(*RESET_ON_CLOSING)
            leaver.close()
            with pytest.raises(StreamClosedError):
                to_leaver.write(b"too late").result()
            reading = to_stayer.read_bytes(5)
            stayer.sendall(b"hello")
            return await reading

    isolate_tls_failures()
    assert asyncio.run(heard(make_certificates(tmp_path / "tls"))) == b"hello"
