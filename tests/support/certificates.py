"""Throwaway certificates."""

import ssl
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_OPENSSL = Path(sys.base_prefix) / "bin" / "openssl"


@dataclass
class Identity:
    """Two PEM files."""

    cert: Path
    key: Path


def _make(folder: Path, name: str, *arguments: str | Path) -> Identity:
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    command: list[str | Path] = [_OPENSSL, "req", "-x509", "-noenc", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-out", made.cert, "-keyout", made.key, *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return made


class Authority:
    """Keeps its files in `folder`. Whoever trusts `cert` trusts all that it issues.

    With a `parent`, it is an intermediate authority.
    """

    def __init__(
        self, folder: Path, name: str = "authority", parent: "Authority | None" = None
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        signer = ("-CA", parent.cert, "-CAkey", parent._identity.key) if parent else ()
        self._identity: Identity = _make(
            folder, name, "-addext", "keyUsage=critical,keyCertSign", *signer
        )
        self.cert: Path = self._identity.cert

    def issue(
        self, name: str, hosts: str = "DNS:localhost,IP:127.0.0.1,IP:::1", expired: bool = False
    ) -> Identity:
        """For a server on `hosts`, or for a client whose common name is `name`."""
        dates = ["-not_before", "20000101000000Z", "-not_after", "20000102000000Z"]
        return _make(
            self.cert.parent,
            name,
            *("-CA", self.cert, "-CAkey", self._identity.key),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", f"subjectAltName={hosts}"),
            *(dates if expired else []),
        )

    def context(self, client: Identity | None = None) -> ssl.SSLContext:
        """For an HTTPS client that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.cert)
        if client:
            context.load_cert_chain(client.cert, client.key)
        return context
