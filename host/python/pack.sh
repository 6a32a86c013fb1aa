#!/usr/bin/env bash
# usage: pack.sh BUILD
# Makes BUILD/quench_onnx-*.whl from a finished build, with the libraries that it needs and their licences. The python
# on the path must have the packages of requirements-pack.txt.
set -euo pipefail
build=$(realpath "$1") root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

python -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir "$work/bare" \
    --config-settings=cmake.define.QUENCH_BUILT="$build" "$root"

# A driver, and a library that finds drivers or must match its launcher, has to be the system's own.
exclusions=()
for library in libcuda libcublas libcublasLt libnccl libOpenCL libmpi; do exclusions+=(--exclude "$library.so*"); done
auditwheel repair --zip-compression-level 0 "${exclusions[@]}" --wheel-dir "$work/repaired" "$work"/bare/*.whl \
    2>"$work/log" || { cat "$work/log" >&2 && exit 1; }

python -m wheel unpack --dest "$work/tree" "$work"/repaired/*.whl >/dev/null
licences=$(echo "$work"/tree/*/*.dist-info)/licenses/bundled
mkdir -p "$licences"
for library in "$work"/tree/*/quench_onnx.libs/*; do
    # auditwheel has put a hash into the name.
    original=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')
    package=$(dpkg-query --search "*/$original" | head -1 | cut -d: -f1)
    # shellcheck disable=SC2016 # for dpkg-query
    dpkg-query --show --showformat "$original"' is from the source package ${source:Package} ${source:Version}\n' "$package" \
        >>"$licences/SOURCES"
    cp "/usr/share/doc/$package/copyright" "$licences/$package"
done
# The long licences, which those files only name.
grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$licences"/* | sort -u | while read -r text; do
    if [[ -f $text ]]; then cp "$text" "$licences"; fi
done

rm -f "$build"/quench_onnx-*.whl
python -m wheel pack --dest-dir "$build" "$work"/tree/* >/dev/null
echo "$build"/quench_onnx-*.whl
