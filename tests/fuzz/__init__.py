"""Fuzzers for what reads users' files and words. They are run by hand, never in CI; see docs/fuzzing.md."""
