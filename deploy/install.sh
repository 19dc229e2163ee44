#!/usr/bin/env bash
# usage: deploy/install.sh DIR FILE...
# Lays built programs and libraries out as a relocatable tree. Run it through ./dev install.
set -euo pipefail
umask 022 # Other users run it, such as the one in an image.

tree=$1
shift
tools=$OPSERVE_PREFIX/bin
strip=$tools/x86_64-conda-linux-gnu-strip
cmake_dir=$tree/lib/cmake/opserve
mkdir -p "$tree"/{bin,include/opserve,share/opserve} "$cmake_dir"

headers=({client,kernels/plugin}/include/opserve/*.h) binaries=()
for file; do
  if [[ $file == *.h ]]; then headers+=("$file"); else binaries+=("$file"); fi
done
set -- "${binaries[@]}"

install -m 644 "${headers[@]}" "$tree/include/opserve"
install -D -m 644 -t "$tree/include/dlpack" "$OPSERVE_PREFIX/include/dlpack/dlpack.h"
install -D -m 644 -t "$tree/share/opserve/plugins" kernels/plugin/examples/*.{c,cu}
install -m 644 LICENSE deploy/Dockerfile "$tree/share/opserve"
install -m 644 deploy/opserve-config.cmake "$cmake_dir"
version=$(sed -n 's/.*kVersion = "\(.*\)";/\1/p' kernels/core/version.h)
sed "s/@VERSION@/$version/" deploy/opserve-config-version.cmake.in \
  >"$cmake_dir/opserve-config-version.cmake"

# Every library that comes from the environment is bundled. Those already look for one another
# through $ORIGIN. glibc and CUDA's libraries are left to the host.
libraries=() installed=()
while read -r library; do
  [[ $library == "$OPSERVE_PREFIX"/* ]] || continue
  libraries+=("$library") installed+=("$tree/lib/${library##*/}")
done < <(env -u LD_LIBRARY_PATH ldd "$@" | sed -n 's|/\(\./\)*|/|g; s/.* => \(.*\) (0x.*/\1/p' | sort -u)
install -t "$tree/lib" "${libraries[@]}"
deploy/copy_licences.sh "$tree/share/opserve/licenses" "${libraries[@]}"
"$strip" --strip-unneeded "${installed[@]}"

for file; do
  case $file in
    *.so) target=$tree/lib/${file##*/} ;;
    *) target=$tree/bin/${file##*/} ;;
  esac
  install "$file" "$target"
  # Before patchelf: stripping a patched file can corrupt it.
  "$strip" --strip-unneeded "$target"
  # Of the build's search path, only the host's own folders stay, such as CUDA's.
  rpath="\$ORIGIN/../lib"
  IFS=: read -ra folders <<<"$("$tools/patchelf" --print-rpath "$target")"
  for folder in "${folders[@]}"; do
    if [[ $folder == /* && $folder != "$OPSERVE_PREFIX"/* ]]; then rpath+=:$folder; fi
  done
  "$tools/patchelf" --set-rpath "$rpath" "$target"
  installed+=("$target")
done
deploy/make_private.sh "$tree/lib" "${installed[@]}"

while read -r shell file; do
  "$tree/bin/opserve" completion "$shell" | install -D -m 644 /dev/stdin "$tree/share/$file"
done <<'EOF'
bash bash-completion/completions/opserve
fish fish/vendor_completions.d/opserve.fish
zsh zsh/site-functions/_opserve
EOF
