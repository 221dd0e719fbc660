#!/bin/sh
# Runs a command with the kernels that were compiled when the image was built.
set -eu

# Kernels are cached by CPU, and the host is seldom the builder's kind. So both name one that
# they have in common. An x86 host without AVX2 keeps its own name, and compiles at start.
if [ -z "${NUMBA_CPU_NAME:-}" ]; then
    if [ "$(uname -m)" = aarch64 ]; then
        export NUMBA_CPU_NAME=generic
    elif grep -qw avx2 /proc/cpuinfo && grep -qw bmi2 /proc/cpuinfo && grep -qw fma /proc/cpuinfo; then
        export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+sse4.2,+crc32
    fi
fi

# Settings that the build did not try compile more, and the root file system may be read-only.
if [ -d "$BUILT_KERNELS" ] && [ "$BUILT_KERNELS" != "$NUMBA_CACHE_DIR" ]; then
    mkdir -p "$NUMBA_CACHE_DIR"
    cp -R "$BUILT_KERNELS/." "$NUMBA_CACHE_DIR"
fi

exec "$@"
