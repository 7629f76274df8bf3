#!/bin/bash
# Builds rawpmc and installs the command, the C library, its headers and the manual under one prefix.
set -euo pipefail
umask 022
checkout=$(dirname "$(readlink -f "$0")")

usage() {
    cat <<END
usage: $0 [--prefix DIR] [--libdir NAME] [--destdir DIR] [--no-build] [--uninstall]

  --prefix DIR    where rawpmc will be; default \$PREFIX, or /usr/local
  --libdir NAME   the libraries' directory under the prefix; default lib
  --destdir DIR   put the files under DIR, for a package; default \$DESTDIR
  --no-build      install what \`cargo build --release -p rawpmc-cli -p rawpmc-capi\` has built
  --uninstall     remove the files that the last installation put under the prefix

Under sudo, it builds as the user who called sudo, with that user's cargo.
END
}

# fail STATUS CAUSE CURE
fail() {
    printf 'error: %s\n  try: %s\n' "$2" "$3" >&2
    exit "$1"
}

read_arguments() {
    prefix=${PREFIX:-/usr/local} destdir=${DESTDIR:-} libdir=lib action=install builds=true
    local parsed
    parsed=$(getopt -n error -o h -l prefix:,libdir:,destdir:,no-build,uninstall,help -- "$@") ||
        { usage >&2 && exit 2; }
    eval "set -- $parsed"
    while (($#)); do
        case $1 in
        --prefix) prefix=$2 && shift ;;
        --libdir) libdir=$2 && shift ;;
        --destdir) destdir=$2 && shift ;;
        PREFIX=*) prefix=${1#*=} ;;
        DESTDIR=*) destdir=${1#*=} ;;
        --no-build) builds=false ;;
        --uninstall) action=uninstall ;;
        -h | --help) usage && exit ;;
        --) ;;
        *) fail 2 "unexpected argument: $1" "$0 --prefix $1" ;;
        esac
        shift
    done
    [[ -n $prefix ]] || fail 2 'the prefix is empty' '--prefix /usr/local'
    # The shell leaves the tilde of --prefix=~/.local alone.
    prefix=$(realpath -ms -- "${prefix/#\~\//$HOME/}")
    [[ $libdir =~ ^[[:alnum:]][[:alnum:]_/-]*$ ]] ||
        fail 2 "$libdir is not a directory under the prefix" '--libdir lib64'
    [[ $prefix != *[[:cntrl:],:\;#\$\\\"\'\&\|]* ]] ||
        fail 2 "pkg-config or the linker would misread the prefix $prefix" 'one with no punctuation but . _ - +'
    root=$destdir$prefix
    manifest=$root/share/rawpmc/installed-files
}

require_writable() {
    local existing=$root
    while [[ ! -e $existing ]]; do existing=$(dirname -- "$existing"); done
    [[ -d $existing && -w $existing ]] || fail 1 "cannot write in $existing" "sudo $0, or --prefix ~/.local"
}

# sudo's PATH has no cargo, and root must not leave files of its own in a user's checkout.
choose_cargo() {
    local home=$HOME as_user=()
    if ((EUID == 0)) && [[ ${SUDO_USER:-root} != root ]]; then
        home=$(getent passwd "$SUDO_USER" | cut -d: -f6)
        as_user=(setpriv --reuid "$SUDO_USER" --regid "$(id -g "$SUDO_USER")" --init-groups)
    fi
    cargo=("${as_user[@]}" env HOME="$home" PATH="${CARGO_HOME:-$home/.cargo}/bin:$PATH" "${CARGO:-cargo}")
    "${cargo[@]}" --version &>/dev/null || fail 1 'there is no cargo that runs' \
        "install Rust; or cargo build --release -p rawpmc-cli -p rawpmc-capi, then $0 --no-build"
}

build() {
    local target
    target=$(realpath -m -- "${CARGO_TARGET_DIR:-$checkout/target}")
    built=$target/release
    if $builds; then
        choose_cargo
        (cd "$checkout" &&
            "${cargo[@]}" build --release --locked --target-dir "$target" -p rawpmc-cli -p rawpmc-capi) || exit 1
    fi
    [[ -x $built/rawpmc && -f $built/librawpmc_c.so ]] ||
        fail 1 "rawpmc has not been built in $built" "$0 without --no-build"
    version=$("$built/rawpmc" --version)
    version=${version##* }
}

# fill TEMPLATE DIRECTORY
fill() {
    # The loader searches /usr by itself.
    local rpath="-Wl,-rpath,\${libdir} "
    [[ $prefix != /usr ]] || rpath=''
    mkdir -p "$2"
    sed -e "s|@PREFIX@|${prefix// /\\\\ }|; s|@LIBDIR@|$libdir|; s|@VERSION@|$version|; s|@RPATH@|$rpath|" \
        -e "s|@LIB_TO_INCLUDE@|$(realpath -ms --relative-to "/$libdir" /include)|" \
        "$checkout/capi/package/$1.in" >"$2/$1"
}

# add_to_docs PATH: copies a file or directory of the checkout, and all that its pages link to.
add_to_docs() {
    local file link copy=$stage/share/doc/rawpmc/$1
    if [[ -d $checkout/$1 ]]; then
        for file in "$checkout/$1"/*; do
            [[ ${file##*/} =~ ^(target|build|__pycache__)$ ]] || add_to_docs "$1/${file##*/}"
        done
    elif [[ -e $checkout/$1 && ! -e $copy ]]; then
        mkdir -p "${copy%/*}"
        cp -- "$checkout/$1" "$copy"
        [[ $1 == *.md ]] || return 0
        # These are the links outside blocks of code that name a file, and no site.
        # shellcheck disable=SC2016
        while read -r link; do
            add_to_docs "$(realpath -ms --relative-to "$checkout" -- "$checkout/$(dirname "$1")/$link")"
        done < <(sed '/^```/,/^```/d' "$copy" | grep -oP '\]\(\K[^)#:]+(?=[)#])')
    fi
}

# Lays every file out in $stage first, so that a failure up to here leaves the prefix as it was.
lay_out() {
    local lib=$stage/$libdir page
    install -D "$built/rawpmc" "$stage/bin/rawpmc"
    install -D "$built/librawpmc_c.so" "$lib/librawpmc.so.$version"
    install -m 644 "$built/librawpmc_c.a" "$lib/librawpmc.a"
    ln -s "librawpmc.so.$version" "$lib/librawpmc.so.0"
    ln -s librawpmc.so.0 "$lib/librawpmc.so"
    # For a build that says -llikwid. It has its own directory, so that it never hides LIKWID's library.
    mkdir -p "$lib/rawpmc/compat"
    ln -s ../../librawpmc.so "$lib/rawpmc/compat/liblikwid.so"
    cp -R "$checkout/capi/include" "$stage/include"
    fill rawpmc.pc "$lib/pkgconfig"
    fill rawpmc-config.cmake "$lib/cmake/rawpmc"
    fill rawpmc-config-version.cmake "$lib/cmake/rawpmc"
    cp "$checkout/capi/package/rawpmc-targets.cmake" "$lib/cmake/rawpmc"
    "$built/rawpmc" manual "$stage/share"
    for page in "$checkout"/{README.md,LICENSE-*,docs/*}; do add_to_docs "${page#"$checkout"/}"; done
    chmod -R a+rX "$stage"
}

remove_installed() {
    local file
    while read -r file; do rm -f -- "$root/$file"; done <"$manifest"
    # Only the directories that are ours alone, deepest first.
    sed -n ':up; \|rawpmc/|{ s|/[^/]*$||p; b up }' "$manifest" | sort -ru | while read -r file; do
        rmdir --ignore-fail-on-non-empty -- "$root/$file" 2>/dev/null || true
    done
    rm -- "$manifest"
    rmdir --ignore-fail-on-non-empty -- "${manifest%/*}"
}

copy_into_place() {
    local file
    [[ ! -f $manifest ]] || remove_installed
    mkdir -p -- "${manifest%/*}"
    find "$stage" ! -type d -printf '%P\n' | sort >"$manifest"
    while read -r file; do
        mkdir -p -- "$root/${file%/*}"
        # A new inode, since running programs have the old file mapped.
        cp -P --remove-destination -- "$stage/$file" "$root/$file"
    done <"$manifest"
}

read_arguments "$@"
require_writable
if [[ $action == uninstall ]]; then
    [[ -f $manifest ]] || fail 1 "rawpmc is not installed under $root" '--prefix, as it was given to install'
    remove_installed
    echo "Removed rawpmc from $root."
else
    build
    stage=$(mktemp -d)
    trap 'rm -rf "$stage"' EXIT
    lay_out
    copy_into_place
    echo "Installed rawpmc $version under $root."
    [[ $prefix == /usr || $prefix == /usr/local ]] ||
        printf 'For pkg-config: export PKG_CONFIG_PATH=%q\n' "$prefix/$libdir/pkgconfig"
fi
if ((EUID == 0)) && [[ -z $destdir && ($prefix == /usr || $prefix == /usr/local) ]]; then ldconfig; fi
