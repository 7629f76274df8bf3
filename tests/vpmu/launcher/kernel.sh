# Debian's own builds of Linux $version, unpacked and never installed.

# The parts of the module tree that the guest can load from.
readonly MODULE_DIRECTORIES=(
    arch/x86/events arch/x86/kernel drivers/powercap fs/9p fs/netfs fs/overlayfs net/9p
)

# Sets $apt_options so that apt sees only Debian 13's backports, on the host's mirror, with lists of its own.
use_backports() {
    local state=$1 mirror
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
    [[ $mirror ]] || die "apt knows no mirror of Debian 12 (try apt-get update)"
    mkdir -p "$state"/{lists/partial,cache}
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie-backports main" \
        >"$state/sources.list"
    apt_options=(
        -o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=-
        -o "Dir::State::lists=$state/lists" -o "Dir::Cache=$state/cache"
    )
    quietly apt-get "${apt_options[@]}" --error-on=any update
}

fetch_kernel() {
    local out=$1 work=$1/work apt_options=() release packages package
    mkdir "$work"
    if ((EUID == 0)); then apt_get update; fi
    if [[ $version != 6.12 ]]; then use_backports "$work"; fi
    release=$(apt-cache "${apt_options[@]}" pkgnames "linux-image-$version." |
        sed -nE 's/^linux-image-([0-9.]+\+deb[0-9]+-amd64)$/\1/p' | sort -V | tail -n 1)
    [[ $release ]] || die "apt knows no Linux $version (6.12 is in bookworm-security, and 7.3 in trixie-backports)"

    # Later releases split the image into several packages, and keep them under /usr.
    mapfile -t packages < <(apt-cache "${apt_options[@]}" depends "linux-image-$release" |
        awk -v release="$release" '$1 == "Depends:" && index($2, release) { print $2 }')
    quietly env --chdir="$work" apt-get "${apt_options[@]}" download "linux-image-$release" "${packages[@]}"
    for package in "$work"/*.deb; do quietly dpkg-deb --extract "$package" "$work/unpacked"; done
    local modules=lib/modules/$release from=$work/unpacked image=$work/unpacked/boot/vmlinuz-$release
    if [[ -d $from/usr/$modules ]]; then from+=/usr image=$from/$modules/vmlinuz; fi

    mkdir -p "$out/$modules"
    (cd "$from/$modules" && cp --parents -r modules.* "${MODULE_DIRECTORIES[@]/#/kernel/}" "$out/$modules")
    quietly depmod --basedir "$out" "$release"
    decompress_kernel "$image" >"$out/vmlinux"
    echo "$release" >"$out/release"
    rm -r "$work"
}

# Prints the ELF kernel inside a bzImage, which spares the emulator from decompressing it.
decompress_kernel() {
    local image=$1 setup_sectors offset length
    setup_sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$image")
    read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
    # The payload's last four bytes are its size, not part of the stream.
    dd if="$image" iflag=skip_bytes,count_bytes bs=1M status=none \
        skip=$(((setup_sectors + 1) * 512 + offset)) count=$((length - 4)) | zstd -dc
}
