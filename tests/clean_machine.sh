#!/usr/bin/env bash
# usage: tests/clean_machine.sh SUITE FOLDER [MIRROR]
# As root: makes a minimal Debian in FOLDER, unless one is there, and runs the README's first commands in it, on a clone
# of this repository's HEAD. Then installs the package and the clone's build, removes the clone, and tests both.
set -euo pipefail

inside() {
    git clone --quiet file:///srv/quench.git quench
    cd quench
    git log -1 --format='== commit %h'
    local commands command prefix
    mapfile -t commands < <(awk '/^```/ { fences++ } fences == 1 && /^\.\/run /' README.md)
    ((${#commands[@]} > 0))
    for command in "${commands[@]}" './run package'; do
        echo "== $command"
        bash -c "$command"
    done

    apt-get install -y --no-install-recommends ./build/quench_*.deb
    cmake --install build --prefix /opt/quench
    cp build/{quench_tests,quench-*.so} ..
    cd ..
    rm -r quench
    for prefix in /usr /opt/quench; do
        echo "== installed in $prefix"
        QUENCH_PREFIX=$prefix ./quench_tests --gtest_filter='Installation.*'
    done
    echo "== passed"
}

if [[ ${1:-} == --inside ]]; then
    cd
    inside
    exit
fi

suite=${1:?usage: $0 SUITE FOLDER [MIRROR]} root=$(realpath -m "${2:?usage: $0 SUITE FOLDER [MIRROR]}")
[[ -e $root/etc/debian_version ]] || debootstrap --variant=minbase --include=git "$suite" "$root" "${@:3}"
git clone --quiet --bare "$(dirname "${BASH_SOURCE[0]}")/.." "$root/srv/quench.git"
cp "${BASH_SOURCE[0]}" "$root/srv/clean_machine.sh"

# The mounts are private, and go when the last process does.
# shellcheck disable=SC2016 # for the inner shell
exec unshare --mount --pid --fork --kill-child --mount-proc="$root/proc" sh -ec '
    mount -t sysfs -o ro sysfs "$0/sys"
    mount -t tmpfs tmpfs "$0/dev/shm"
    mount -t tmpfs tmpfs "$0/tmp"
    exec chroot "$0" env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin bash /srv/clean_machine.sh --inside' "$root"
