"""fsspec's SFTP, for a process that runs for months and has several threads."""

import threading
import uuid
from contextlib import suppress
from typing import Any

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

_SECONDS = 20  # for a connection, and for each answer


class _RefuseUnknownHosts(paramiko.MissingHostKeyPolicy):
    """It is asked before the login, so an impostor gets no password."""

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        raise paramiko.SSHException(
            f"{hostname} is not in ~/.ssh/known_hosts. It shows the key {key.fingerprint}; "
            "if that is the server's, add it, as `ssh-keyscan` prints it"
        )


class SFTP(SFTPFileSystem):
    """Each thread has a connection of its own, which is made anew once it has been lost."""

    cachable = False

    @classmethod
    def from_url(cls, url: str) -> tuple["SFTP", str]:
        return cls(**cls._get_kwargs_from_urls(url)), cls._strip_protocol(url)

    def _connect(self) -> None:
        self._thread = threading.local()

    @property
    def ftp(self) -> paramiko.SFTPClient:
        own = self._thread
        if not hasattr(own, "ftp") or own.ftp.sock.closed:
            if hasattr(own, "client"):
                own.client.close()  # even a refused connection has a thread and a socket
            own.client = paramiko.SSHClient()
            own.client.load_system_host_keys()
            own.client.set_missing_host_key_policy(_RefuseUnknownHosts())
            own.client.connect(self.host, timeout=_SECONDS, **self.ssh_kwargs)
            own.client.get_transport().set_keepalive(_SECONDS)
            own.ftp = own.client.open_sftp()
            own.ftp.sock.settimeout(_SECONDS)
        return own.ftp

    def exists(self, path: str, **_: Any) -> bool:
        """fsspec's takes any failure for a no."""
        try:
            return bool(self.info(path))
        except FileNotFoundError:
            return False

    def pipe_file(self, path: str, value: bytes, **_: Any) -> None:
        """A file appears whole or not at all."""
        unfinished = f"{path}.{uuid.uuid4().hex}.tmp"
        with self.ftp.open(unfinished, "wb") as file:
            with suppress(OSError):  # a server in front of an object store has no modes to set
                file.chmod(0o600)
            file.set_pipelined()
            file.write(value)
        if self.ftp.stat(unfinished).st_size != len(value):  # pipelined writes fail silently
            raise OSError("the server did not take all of a file")
        self.ftp.posix_rename(unfinished, path)
