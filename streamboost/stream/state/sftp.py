"""fsspec's SFTP, for a process that runs for months and has several threads."""

import threading
import uuid
from typing import Any

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

_SECONDS = 20  # for a connection, and for each answer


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
            own.client = paramiko.SSHClient()
            own.client.load_system_host_keys()  # a host that is known must show its known key
            own.client.set_missing_host_key_policy(self.host_key_policy)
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
            file.set_pipelined()
            file.write(value)
        if self.ftp.stat(unfinished).st_size != len(value):  # pipelined writes fail silently
            raise OSError("the server did not take all of a file")
        self.ftp.posix_rename(unfinished, path)
