"""The measurements in docs/performance.md: python -m models.benchmark [PART...]"""
