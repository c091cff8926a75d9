"""The processor that kernels are compiled for. It decides their speed, never their bits."""

import llvmlite.binding as llvm
from numba.core.registry import cpu_target

TRIPLE: str
CPU: str
FEATURES: str
# Numba's, which may be fewer than the host's: it generates code too, and aborts on an instruction that it has masked.
TRIPLE, CPU, FEATURES = cpu_target.target_context.codegen().magic_tuple()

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
