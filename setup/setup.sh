#!/bin/sh
# Sets a CPU up to count user and kernel mode together: sudo setup/setup.sh -c 1
# The arguments are those of `rawpmc setup`; `rawpmc reset` undoes it.
set -eu

checkout=$(dirname "$(readlink -f "$0")")/..
target=${CARGO_TARGET_DIR:-$checkout/target}

for rawpmc in "$target/release/rawpmc" "$target/debug/rawpmc" "$(command -v rawpmc || true)"; do
    if [ -x "$rawpmc" ]; then exec "$rawpmc" setup --ring all "$@"; fi
done
printf '%s\n' 'error: the rawpmc command is neither in target/ nor on PATH' \
    '  try: cargo build --release -p rawpmc-cli' >&2
exit 1
