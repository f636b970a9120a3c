from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.servers.fixtures"]

# The same examples on every run, and no deadline: a first example may wait for the compiler.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
