"""What a worker serves over HTTP: metrics and health."""
