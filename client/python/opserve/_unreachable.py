"""The causes of SERVER_UNREACHABLE, which gRPC tells apart only in its messages."""

NO_CONNECTION = "NO_CONNECTION"
# The peer accepted the connection and closed it before any call.
CONNECTION_CLOSED = "CONNECTION_CLOSED"
# The only cause after which the call may have run.
CONNECTION_LOST = "CONNECTION_LOST"


def describe(address: str, message: str, uses_tls: bool) -> tuple[str, str]:
    """The cause and our own words, for a call that gRPC ended with `message`."""
    cause, explanation = _diagnose(message.lower().replace("_", " "), uses_tls)
    if cause == CONNECTION_LOST:
        advice = "if it crashed, its log says why"
        return cause, f"lost the server at {address} during the call; {advice} ({message})"
    detail = f"{explanation} ({message})" if explanation else message
    return cause, f"cannot reach the server at {address}: {detail}"


def _diagnose(message: str, uses_tls: bool) -> tuple[str, str]:
    def says(*signs: str) -> bool:
        return any(sign in message for sign in signs)

    if uses_tls and says("security handshaker", "secure subchannel", "empty address list"):
        return "INVALID_TLS_FILES", "a TLS file is damaged, or the key is not the certificate's"
    if says("errors resolving", "dns resolution", "address lookup", "name resolution"):
        return NO_CONNECTION, "its name is not found"
    # A message that is not known must not pass for that of a call that was never sent.
    if not says("failed to connect to all addresses"):
        return CONNECTION_LOST, ""

    if says("certificate verify failed"):
        advice = "name its authority with tls_ca or OPSERVE_TLS_CA"
        return "UNTRUSTED_CERTIFICATE", f"its certificate is not trusted; {advice}"
    if says("hostname verification", "is not in peer certificate"):
        advice = "connect by that name, or give it with tls_server_name or OPSERVE_TLS_SERVER_NAME"
        return "WRONG_HOST_NAME", f"its certificate is for another host name; {advice}"
    if says("wrong version number", "packet length too long"):
        return "SERVER_WITHOUT_TLS", "it does not use TLS, and this client does"
    if says("failed to connect to remote host", "connect failed", "timed out", "no such file"):
        return NO_CONNECTION, ""
    advice = (
        "it may not use TLS, or want a client certificate that it trusts (tls_cert and tls_key)"
        if uses_tls
        else "if it uses TLS, give tls_ca or OPSERVE_TLS_CA"
    )
    return CONNECTION_CLOSED, f"it closed the connection; {advice}"
