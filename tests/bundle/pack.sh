#!/usr/bin/env bash
# pack.sh BUILD_FOLDER: writes BUILD_FOLDER/quench-gpu-bundle.tar.gz, for an offline machine with an NVIDIA GPU.
set -euo pipefail

name=quench-gpu-bundle
most_bytes=$((35 * 1024 * 1024))
training_images=10000
scripts=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
fashion_mnist=${QUENCH_FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
# The other machine has its own C and C++ runtimes, driver, cuBLAS and NCCL. This also keeps the stand-in out.
its_own='^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|cublas|cublasLt|nccl|quench)\.so.*)$'

die() {
    printf 'pack.sh: %s\n' "$*" >&2
    exit 1
}

(($# == 1)) || die "usage: pack.sh BUILD_FOLDER"
build=$(realpath "$1")
[[ -e $build/quench-cuda.so ]] || die "$build has no CUDA module: build where nvcc is on the PATH"
for file in "$build"/{quench,libquench.so,quench_tests,cuda_probe,kernel_times} "$fashion_mnist"/t10k-images-idx3-ubyte.gz; do
    [[ -e $file ]] || die "$file is missing"
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/$name
mkdir -p "$bundle"/{bin,lib,fashion-mnist}

cp -P "$build"/{quench,libquench.so*,quench-cuda.so,quench_tests,cuda_probe,kernel_times} "$bundle/bin"
for file in "$build"/{quench-opencl.so,quench-nccl.so,quench_demo}; do [[ ! -e $file ]] || cp "$file" "$bundle/bin"; done
for binary in "$bundle"/bin/*; do ldd "$binary"; done | awk '$2 == "=>" { print $1, $3 }' | sort -u |
    while read -r library path; do
        [[ ! $library =~ $its_own ]] || continue
        [[ -e $path ]] || die "cannot find $library"
        cp -L "$path" "$bundle/lib/$library"
    done
cp -r "$build/formats" "$bundle/bin"

# shorten_idx FILE HEADER_BYTES SAMPLE_BYTES: keeps the first samples, and corrects their count in bytes 4 to 7.
shorten_idx() {
    local whole=$scratch/whole count
    gzip -dc "$fashion_mnist/$1" >"$whole"
    count=$(printf '%08x' "$training_images" | sed 's/../\\x&/g')
    truncate -s $(($2 + $3 * training_images)) "$whole"
    { head -c 4 "$whole" && printf '%b' "$count" && tail -c +9 "$whole"; } | gzip -n >"$bundle/fashion-mnist/$1"
}
cp "$fashion_mnist"/t10k-{images-idx3,labels-idx1}-ubyte.gz "$bundle/fashion-mnist"
shorten_idx train-images-idx3-ubyte.gz 16 784
shorten_idx train-labels-idx1-ubyte.gz 8 1

if [[ -d ${QUENCH_SAMPLES:-/nonexistent}/models ]]; then
    mkdir "$bundle/samples"
    cp -rL --no-preserve=mode "$QUENCH_SAMPLES/models" "$bundle/samples"
fi

install -m 755 "$scripts/parity.py" "$bundle/parity"
install -m 755 "$scripts/bench.py" "$bundle/bench"
install -m 644 "$scripts"/{commands,table,torch_networks,torch_peer}.py "$scripts"/../../{LICENSE,docs/internals/gpu.md} "$bundle"

tar -C "$scratch" --owner=0 --group=0 -czf "$scratch/$name.tar.gz" "$name"
bytes=$(stat -c %s "$scratch/$name.tar.gz")
((bytes <= most_bytes)) || die "the archive has $bytes bytes, and the limit is $most_bytes"
mv "$scratch/$name.tar.gz" "$build"
echo "$build/$name.tar.gz ($((bytes / 1024)) KiB): unpack it, then run $name/parity and $name/bench"
