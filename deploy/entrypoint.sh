#!/bin/sh
# Runs a command in the image, with the kernels that were compiled when it was built.
set -eu

# Numba keys a kernel on the exact processor. Naming a level of x86 lets one build serve nearly every node.
# On any other processor, kernels that do not match are compiled again.
if [ -z "${NUMBA_CPU_NAME+set}" ] && grep -qw avx2 /proc/cpuinfo; then
    export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=
fi

# Numba does not read a cache that it cannot write to.
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/tbdask/kernels/. "$NUMBA_CACHE_DIR"

exec "$@"
