#!/bin/sh
# Runs a command in the image, with the kernels that were compiled when it was built.
set -eu

# Numba keys a kernel on the exact processor. Naming a class of them lets one build serve nearly every node.
if [ -z "${NUMBA_CPU_NAME+set}" ]; then
    grep -qw avx2 /proc/cpuinfo && NUMBA_CPU_NAME=x86-64-v3 || NUMBA_CPU_NAME=generic
    export NUMBA_CPU_NAME NUMBA_CPU_FEATURES=
fi

# Kernels are loaded only from a folder that is the user's own, and writable.
mkdir -p -m 700 "$NUMBA_CACHE_DIR"
cp -R /opt/tbdask/kernels/. "$NUMBA_CACHE_DIR"

exec "$@"
