"""SeaweedFS as an S3-compatible server on loopback. conda-forge has it, as `seaweedfs`."""

import json
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session

from tests.servers.process import HOST, Process, free_port, program

_KEY, _SECRET = "streamboost-test", "not-a-real-secret-0123"
_SERVICES = ("master", "volume", "filer", "s3")


class S3(Process):
    """A server with one bucket, at `url`. `env` tells an S3 client to use it and nothing else."""

    url = "s3://snapshots"

    def __init__(self, folder):
        weed, folder = program("weed", "SeaweedFS"), Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
        user = {
            "name": "test",
            "credentials": credentials,
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = {
            **{f"{name}.port{kind}": free_port() for name in _SERVICES for kind in ("", ".grpc")},
            "dir": folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 16,
            "volume.minFreeSpace": "0",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        self._endpoint = f"http://{HOST}:{options['s3.port']}"
        self.env = {
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_ENDPOINT_URL": self._endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        super().__init__(command, folder / "weed.log", cwd=folder)

    def __enter__(self):
        client = botocore.session.Session().create_client(
            "s3",
            region_name="us-east-1",
            endpoint_url=self._endpoint,
            aws_access_key_id=_KEY,
            aws_secret_access_key=_SECRET,
            config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
        )
        bucket = self.url.removeprefix("s3://")

        def writable():
            try:
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket=bucket)
                return client.put_object(Bucket=bucket, Key="ready", Body=bytes(100_000))
            except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                return None

        try:
            self.wait_until(writable, "SeaweedFS", interval=0.5)
        except BaseException:
            self.kill()
            raise
        return self
