# The metrics address of every worker. Prometheus notices changes to this file by itself.
- targets: ["127.0.0.1:9464"]
