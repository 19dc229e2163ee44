#!/usr/bin/env bash
# usage: deploy/wheel/make.sh PYTHON TREE DIR
# Writes to DIR a wheel of the Python client with the programs of the installed TREE, and prints its
# path. PYTHON has the packages of environment.yml. Run it through ./dev package.
set -euo pipefail
umask 022

python=$1 tree=$2 folder=$3
here=$(dirname "${BASH_SOURCE[0]}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The tag has the oldest glibc that the programs run on.
glibc=$(sed -n 's/.*sysroot_linux-64==\([0-9]*\)\.\([0-9]*\).*/\1_\2/p' "$here/../../environment.yml")
"$python" -m pip wheel --quiet --no-deps --no-index --no-build-isolation --wheel-dir "$work" \
  "$here/../../client/python" >&2
"$python" -m wheel tags --remove --platform-tag "manylinux_${glibc}_x86_64" "$work"/*.whl >/dev/null
name=$(basename "$work"/*.whl)
"$python" -m wheel unpack --dest "$work/unpacked" "$work/$name" >/dev/null

contents=$(echo "$work"/unpacked/*)
metadata=$(echo "$contents"/*.dist-info)
server=$contents/opserve_server
install -D -m 644 -t "$server" "$here/opserve_server/__init__.py"
install -D -t "$server/bin" "$tree"/bin/{opserve,opserved}
install -D -t "$server/lib" "$tree"/lib/*.so*
cp -r "$tree/share/opserve/licenses" "$metadata/licenses/bundled"
sed -i 's/^Root-Is-Purelib: .*/Root-Is-Purelib: false/' "$metadata/WHEEL"
cat >>"$metadata/entry_points.txt" <<'END'
[console_scripts]
opserve=opserve_server:opserve
opserved=opserve_server:opserved
END

mkdir -p "$folder"
"$python" -m wheel pack --dest-dir "$folder" "$contents" >/dev/null
echo "$folder/$name"
