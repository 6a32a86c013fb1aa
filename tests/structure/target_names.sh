#!/usr/bin/env bash
# usage: target_names.sh ROOT
# Lists each line of the product that names a target outside the target's own files, and fails if there is one. Those are
# the files with its name in their path, which are its folder, readers and kernels; the lists of all kernels; and the
# registry. The Python package's type stub is generated from that.
set -euo pipefail
cd "$1"

lists='host/(targets/registry.c|device/kernels/list.h|gpu/kernels/entries.h)'
declare -A spellings=([paddle]=paddle [nnpi]='nnp-?i' [openvino]=openvino [tensorrt]=tensorrt [ort]='(^|[^a-z])ort([^a-z]|$)')

status=0
for folder in host/targets/*/; do
    target=$(basename "$folder")
    grep -rniE --exclude='*.pyi' --exclude-dir=__pycache__ "${spellings[$target]:-$target}" host cuda opencl include |
        grep -vE "^([^:]*[/_])?${target}[/_.][^:]*:|^$lists:" && status=1
done
exit $status
