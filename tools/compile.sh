#!/usr/bin/env bash
# The release build's compiler and linker. toolchains.bzl fills in the two commands.
gcc=(@GCC@)
clang=(@CLANG@)

case " $* " in
  # The CPU kernels are tuned and measured with GCC.
  *" -c kernels/cpu/"*) exec "${gcc[@]}" "$@" ;;
  # Clang takes half the time, with its precompiled header.
  *" -c "*".cc "*) exec "${clang[@]}" "$@" ;;
  *) exec "${gcc[@]}" "$@" ;;
esac
