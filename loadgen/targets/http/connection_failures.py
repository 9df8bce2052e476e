"""Words for what went wrong before a reply's headers had come."""

import errno
import os
import resource
import socket
import ssl

from ....native.log import FailureCause
from .failures import RequestError

ASKS_FOR_CERTIFICATE = "the server may want a certificate that it trusts, as --client-cert"


def connection_failure(error: OSError | None, *, was_connected: bool) -> RequestError:
    """None is a connection that the server closed."""
    if error is None:
        return RequestError(FailureCause.CONNECTION, "the server closed the connection without a reply")
    if isinstance(error, ssl.SSLCertVerificationError):
        reason = error.verify_message or str(error)
        advice = (
            "use the name that it was issued for" if "mismatch" in reason else "--ca-cert adds an authority"
        )
        return RequestError(FailureCause.CONNECTION, "the certificate is not trusted", reason, advice)
    if isinstance(error, ssl.SSLError) and not was_connected:
        is_alert = "ALERT" in str(error)
        advice = ASKS_FOR_CERTIFICATE if is_alert else "if the server does not speak TLS, use http://"
        return RequestError(FailureCause.CONNECTION, "TLS failed", str(error), advice)
    is_plain = error.errno in errno.errorcode and not isinstance(error, socket.gaierror | ssl.SSLError)
    if is_plain and (shortage := _shortage(error.errno)):
        return shortage
    reason = os.strerror(error.errno or 0) if is_plain else error.strerror or str(error)
    what = "the connection was lost before a reply" if was_connected else "cannot connect"
    return RequestError(FailureCause.CONNECTION, what, reason)


def _shortage(code: int | None) -> RequestError | None:
    if code in (errno.EMFILE, errno.ENFILE):
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        advice = f"its limit is {limit:,}: raise it with ulimit -n, or lower the load"
        return RequestError(FailureCause.CLIENT, "npubench ran out of file descriptors", advice=advice)
    if code in (errno.EADDRNOTAVAIL, errno.EADDRINUSE):
        advice = "widen net.ipv4.ip_local_port_range, or lower the load"
        return RequestError(
            FailureCause.CLIENT, "this machine has no port left to connect from", advice=advice
        )
    if code in (errno.ENOBUFS, errno.ENOMEM):
        return RequestError(FailureCause.CLIENT, "this machine has no memory left for a connection")
    return None
