#!/usr/bin/env bash
# The installed `sce`: finds or installs PyTorch and NVRTC, then starts the program.
set -euo pipefail

prefix=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
SCE_ROOT=$prefix/share/sce
source "$SCE_ROOT/scripts/lib/system.sh"
source "$SCE_ROOT/scripts/lib/python.sh"

# Installed by pip, it has that environment's PyTorch.
[[ ! -e $prefix/pyvenv.cfg ]] || export SCE_PYTHON=${SCE_PYTHON:-$prefix/bin/python}

if needs_runtime "$@"; then
  start_runtime run
  finish_runtime
else
  look_for_runtime
fi
exec_sce "$prefix/libexec/sce" "$@"
