#!/usr/bin/env bash
# The release build's compiler and linker. toolchains.bzl fills in these three.
gcc=(@GCC@)
gcc_header=(@GCC_HEADER@)
clang=(@CLANG@)

case " $* " in
  # The CPU kernels are tuned and measured with GCC.
  *" -c kernels/cpu/"*) exec "${gcc[@]}" "${gcc_header[@]}" "$@" ;;
  # Clang takes half the time.
  *" -c "*".cc "*) exec "${clang[@]}" "$@" ;;
  *) exec "${gcc[@]}" "$@" ;;
esac
