"""The .om file, which docs/artifact.md specifies. Kernels use raw pointers, so reading one trusts nothing in it."""

from atc_det.runtime.artifact.manifest import FORMAT_VERSION, Manifest
from atc_det.runtime.artifact.storage import Artifact, check_emitted, read, write

__all__ = ["FORMAT_VERSION", "Artifact", "Manifest", "check_emitted", "read", "write"]
