# shellcheck shell=bash
# Finds or installs PyTorch and NVRTC, and exports SCE_PYTHON and SCE_NVRTC. Needs system.sh.
# Nothing is ever installed into a Python environment of the user's.

# From the oldest to the newest release that sce was run with.
readonly TORCH_REQUIREMENT='torch>=2.11,<2.17'
readonly NVRTC_REQUIREMENT='nvidia-cuda-nvrtc>=13,<14'
readonly DATA_DIR=${XDG_DATA_HOME:-${HOME:-$(getent passwd "$EUID" | cut -d: -f6)}/.local/share}/sce

# pip_install PYTHON ARGUMENT...
pip_install() {
  local python=$1
  shift
  # Python compiles the few modules that are used when they are first imported.
  "$python" -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-compile "$@" >&2
}

try_python() {
  local found
  found=$("$1" "$SCE_ROOT/scripts/lib/find_torch.py" 2>/dev/null) || return 1
  [[ -n $found ]] || return 1 # It is no Python at all.
  { read -r SCE_PYTHON && read -r wheel_nvrtc; } <<<"$found" || wheel_nvrtc=
  export SCE_PYTHON
  # Or else each start would compile PyTorch's modules again: see pip_install.
  [[ $SCE_PYTHON != "$DATA_DIR"/* ]] || unset PYTHONDONTWRITEBYTECODE
}

# Fails if no usable interpreter is there yet.
find_python() {
  if [[ -n ${SCE_PYTHON:-} ]]; then
    try_python "$SCE_PYTHON"
  else
    try_python python3 || { [[ -e $DATA_DIR/venv/complete ]] && try_python "$DATA_DIR/venv/bin/python"; }
  fi
}

# The copy that came with PyTorch comes first: it suits every driver that this PyTorch suits.
find_nvrtc() {
  [[ -z ${SCE_NVRTC:-} ]] || return 0
  local library
  for library in "${wheel_nvrtc:-}" \
    {"${CUDA_HOME:-/usr/local/cuda}",/usr/local/cuda}/lib64/libnvrtc.so.1[2-9] \
    /usr/lib/*-linux-gnu/libnvrtc.so.1[2-9] "$DATA_DIR"/nvrtc/nvidia/*/lib/libnvrtc.so.1[2-9]; do
    if [[ -e $library ]]; then
      export SCE_NVRTC=$library
      return 0
    fi
  done
  return 1
}

# An interpreter that can make an environment which PyTorch installs into.
base_python() {
  local python
  for python in /usr/bin/python3 python3; do
    if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      printf '%s\n' "$python"
      return 0
    fi
  done
  die "found no Python 3.11 or later with the venv module; install one, or set SCE_PYTHON"
}

install_torch() {
  ! find_python || return 0
  local venv=$DATA_DIR/venv python
  python=$(base_python) || exit
  say "installing PyTorch ($TORCH_REQUIREMENT, with NVIDIA's libraries about 6 GB) into $venv"
  say "to use a PyTorch of your own instead, set SCE_PYTHON to its interpreter"
  # /tmp is often too small for the wheels.
  "$python" -m venv --clear "$venv" >&2 && mkdir "$venv/downloads" &&
    TMPDIR=$venv/downloads pip_install "$venv/bin/python" "$TORCH_REQUIREMENT" numpy ||
    die "could not install PyTorch; pip's reason is above. Run this again, or set SCE_PYTHON"
  rm -rf "$venv/downloads"
  touch "$venv/complete"
  say "PyTorch is installed"
}

install_nvrtc() {
  ! find_nvrtc || return 0
  local staging=$DATA_DIR/nvrtc.partial python
  python=$(base_python) || exit
  say "installing NVRTC ($NVRTC_REQUIREMENT, about 200 MB) into $DATA_DIR/nvrtc"
  "$python" -m venv --clear "$staging" >&2 &&
    pip_install "$staging/bin/python" --target "$staging/nvrtc" "$NVRTC_REQUIREMENT" ||
    die "could not install NVRTC; pip's reason is above. Run this again, or set SCE_NVRTC"
  rm -rf "$DATA_DIR/nvrtc"
  mv "$staging/nvrtc" "$DATA_DIR/nvrtc"
  rm -rf "$staging"
}

install_runtime() {
  install_torch
  find_python || die "$DATA_DIR/venv is broken; delete it and run this again"
  install_nvrtc
}

runtime_is_there() { find_python && find_nvrtc; }

# Installs the system packages of GROUP..., then starts on PyTorch and NVRTC in the background,
# so that the caller can build meanwhile. finish_runtime waits for them.
start_runtime() {
  if runtime_is_there; then
    ensure_packages "$@"
    return
  fi
  if [[ -n ${SCE_PYTHON:-} ]] && ! find_python; then
    die "SCE_PYTHON is $SCE_PYTHON, but" \
      "$("$SCE_PYTHON" "$SCE_ROOT/scripts/lib/find_torch.py" 2>&1 | tail -n 1)." \
      "Unset it to let sce install a PyTorch of its own"
  fi
  ensure_packages python "$@"
  start_background locked "$DATA_DIR" install_runtime
}

finish_runtime() {
  [[ -n ${background_pid:-} ]] || return 0
  wait_background
  runtime_is_there || die "PyTorch or NVRTC is still missing from $DATA_DIR; delete it and try again"
}

# Whether the sce command line ARGUMENT... is worth a download of gigabytes.
needs_runtime() {
  local argument
  for argument; do
    [[ $argument != -h && $argument != --help ]] || return 1
  done
  [[ ${1:-} != report || " $* " != *" --explain"* ]] || return 0
  [[ " run verify eval optimize ablate export suite workload setup " == *" ${1:-none} "* ]]
}

# Exports what is there already, and installs nothing.
look_for_runtime() {
  find_python || true
  find_nvrtc || true
}

# Replaces this script with PROGRAM ARGUMENT...; "setup" has nothing left to do by now.
exec_sce() {
  if [[ ${2:-} == setup && $# == 2 ]]; then
    say "ready, with $SCE_PYTHON and $SCE_NVRTC"
    exit 0
  fi
  exec "$@"
}
