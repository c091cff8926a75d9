from hypothesis import HealthCheck, settings

# Seeded, and with no deadline: an example may be the first to need a kernel, which is then compiled.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
