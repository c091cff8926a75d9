"""The processor that kernels are compiled for. It decides their speed, never their bits."""

import llvmlite.binding as llvm
from numba import config

TRIPLE: str = llvm.get_process_triple()
CPU: str = llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
FEATURES: str = llvm.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES

IS_X86 = TRIPLE.startswith("x86_64")
HAS_AVX512 = "+avx512f" in FEATURES.split(",")
HAS_VNNI = HAS_AVX512 and "+avx512vnni" in FEATURES.split(",")
HAS_ONLY_AVX2 = not HAS_AVX512 and {"+avx2", "+fma"} <= set(FEATURES.split(","))


def machine() -> llvm.TargetMachine:
    # LLVM prefers 256-bit registers on Intel, which would halve the products' rate.
    features = FEATURES + ",-prefer-256-bit" if HAS_AVX512 else FEATURES
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=CPU, features=features, opt=3, reloc="static" if IS_X86 else "default", codemodel="jitdefault", jit=True
    )
