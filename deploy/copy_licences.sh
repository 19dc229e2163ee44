#!/usr/bin/env bash
# usage: deploy/copy_licences.sh DIR LIBRARY...
# Fills DIR with the licences of the packages that the environment's LIBRARY files come from, and of
# those that are compiled in.
set -euo pipefail

folder=$1
shift
header_only=(
  include/boost/math/special_functions/gamma.hpp include/CLI/CLI.hpp include/dlpack/dlpack.h
  include/eigen3/Eigen/Core include/httplib.h include/nlohmann/json.hpp
)

# Prints the field $2 of the package's record $1.
field() { sed -n "s/^    \"$2\": \"\(.*\)\",\?$/\1/p" "$1"; }

# Prints the records of the packages that hold these files of the environment.
records_of() {
  local records=("$OPSERVE_PREFIX"/conda-meta/*.json)
  printf '"%s"\n' "$@" | grep -lF --file=- "${records[@]}"
}

# Prints the folder of licences of the package whose record is $1.
licences_of() {
  local package
  package=$(field "$1" extracted_package_dir)
  [[ -d $package ]] || {
    echo "install: $package is gone, with its licence. Remove $OPSERVE_PREFIX to fetch it again" >&2
    return 1
  }
  echo "$package/info/licenses"
}

rm -rf "$folder"
mkdir -p "$folder"
exec >"$folder/README.md"
cat <<'EOF'
# Bundled software

These packages are bundled in `lib/` or compiled into opserve. Each has a folder here with its licence.
They are conda-forge's builds. Some have their file names and symbols renamed, and their code unchanged.

| package | version | licence |
| --- | --- | --- |
EOF

mapfile -t files < <(realpath --relative-to="$OPSERVE_PREFIX" "$@")
records_of "${files[@]}" "${header_only[@]}" | while read -r record; do
  name=$(field "$record" name)
  echo "| $name | $(field "$record" version) | $(field "$record" license) |"
  case $name in
    # GCC's packages have only the exception. The linker's has the licence that it amends.
    libgcc | libstdcxx)
      linker=$(licences_of "$(records_of bin/x86_64-conda-linux-gnu-ld)")
      install -D -m 644 -t "$folder/$name" "$linker/COPYING3" \
        "$OPSERVE_PREFIX/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION"
      ;;
    *)
      licences=$(licences_of "$record")
      cp -rL --no-preserve=mode "$licences" "$folder/$name"
      ;;
  esac
done

cat <<'EOF'

This software is based in part on the work of the Independent JPEG Group.

`lib/libopserve_cuda.so`, where it is present, has NVIDIA's CUDA runtime linked in. That is a
distributable part of the CUDA Toolkit, under its [licence](https://docs.nvidia.com/cuda/eula/).
EOF
