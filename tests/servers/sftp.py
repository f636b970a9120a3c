"""AsyncSSH's SFTP server on loopback, for one user and one folder."""

import asyncio
import sys
from pathlib import Path

import asyncssh

from tests.servers.process import HOST, Process, free_port

PASSWORD = "correct-horse"


class SFTPServer:
    def __init__(self, folder):
        self.root, self._port = Path(folder) / "files", free_port()
        self.root.mkdir(parents=True)
        self._key = self.root.with_name("host-key")
        self.change_key()
        self.url = f"sftp://ann:{PASSWORD}@{HOST}:{self._port}"

    def change_key(self):
        """From the next start on."""
        asyncssh.generate_private_key("ssh-ed25519").write_private_key(self._key)

    def make_known(self, home):
        """List its present key for the user whose home that is."""
        key = asyncssh.read_private_key(self._key).export_public_key().decode()
        (home / ".ssh").mkdir(exist_ok=True)
        (home / ".ssh" / "known_hosts").write_text(f"[{HOST}]:{self._port} {key}")

    def start(self):
        """The running process, which is a context manager."""
        command = [sys.executable, "-m", __name__, self.root, self._port, self._key]
        process = Process(command, self.root.with_name("sftp.log"), cwd=Path(__file__).parents[2])
        process.wait_until(lambda: "listening" in process.log, "the SFTP server")
        return process


async def _serve(root, port, key):
    class Login(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            print("got a password", flush=True)
            return (username, password) == ("ann", PASSWORD)

    await asyncssh.listen(
        HOST,
        int(port),
        server_factory=Login,
        server_host_keys=[key],
        sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=root),
    )
    print("listening", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
