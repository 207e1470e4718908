#!/bin/sh
# Written by `omplens build`. It calls a compiler for the host plugin, in place of a GPU.
compiler=@COMPILER@
options=@OPTIONS@
language=@LANGUAGE@

[ -z "${OMPLENS_BUILD_MARK:-}" ] || true 2>/dev/null >"$OMPLENS_BUILD_MARK"
# With options for the linker, this would try to link.
[ "$*" != -v ] || exec "$compiler" -v

drops_next=
for argument; do
  shift
  if [ -n "$drops_next" ]; then
    drops_next=
    continue
  fi
  case $argument in
  -Xopenmp-target | -Xopenmp-target=* | -Xcuda-* | -Xarch_device | -Xarch_nvptx* | -Xarch_amdgcn* | -Xarch_sm_* | \
    -Xarch_gfx* | -Xoffload-linker-nvptx* | -Xoffload-linker-amdgcn*)
    drops_next=1
    continue
    ;;
  --offload-arch=* | --offload-targets=* | -fopenmp-targets=* | -foffload-lto* | --cuda-* | --rocm-* | --ptxas-* | \
    --libomptarget-* | -lomptarget.devicertl | -fopenmp-cuda-* | -fopenmp-assume-* | -fopenmp-target-*)
    continue
    ;;
  # Findings need the variables and their types.
  -g0 | -g1 | -gline-tables-only | -gmlt | -s)
    continue
    ;;
  # The GPU options of GCC, NVIDIA and Intel.
  -foffload=* | -foffload-options=* | -mp | -mp=* | -gpu=* | -Minfo* | -fiopenmp | -qopenmp | -openmp)
    continue
    ;;
  esac
  # An MPI that was built with gfortran passes these on, and CMake hands the first to C too.
  case $language:$argument in
  *:-fallow-argument-mismatch | *:-fallow-invalid-boz | \
    fortran:-f*-prefix-map=* | fortran:-fstack-protector* | fortran:-fstack-clash-protection | \
    fortran:-fcf-protection* | fortran:-flto=auto | fortran:-ffat-lto-objects | fortran:-ffree-line-length-*)
    continue
    ;;
  esac
  set -- "$@" "$argument"
done
# shellcheck disable=SC2086 # No option has a space or a wildcard.
exec "$compiler" $options "$@"
