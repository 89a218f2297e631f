#!/usr/bin/env bash
# Builds bench.sv with Verilator 5 in the current folder, and runs it.
set -euo pipefail
here=$(dirname "$0")

# Verilator would compile the sources as C++, so they go through a C compiler first.
mapfile -t sources < <(fp8ref paths sources)
cc -O2 -fPIC -shared "${sources[@]}" -lm -o libfp8ref.so
verilator --binary -j 2 --top-module bench -LDFLAGS "-Wl,-rpath,'$PWD'" \
    "$(fp8ref paths dpi)" "$here/e2m1_multiplier.sv" "$here/bench.sv" "$PWD/libfp8ref.so"
obj_dir/Vbench
