"""Other processors to compile kernels for, each as the environment that selects it."""

HASWELL = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c"}
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
# LLVM's haswell target implies the last four.
_HASWELL_NEEDS = "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"


def other_targets() -> dict[str, dict[str, str]]:
    """The targets that this processor can run, other than its own, by LLVM's names."""
    import llvmlite.binding as llvm

    from atc_det.runtime.kernels.interface import target

    has_avx2 = target.IS_X86 and all(map(llvm.get_host_cpu_features().get, _HASWELL_NEEDS))
    targets = {each["NUMBA_CPU_NAME"]: each for each in ([HASWELL, GENERIC] if has_avx2 else [GENERIC])}
    return {name: environment for name, environment in targets.items() if name != target.CPU}
