# shellcheck shell=bash
# The stages of scripts/test and the Python tools they use. Needs system.sh, python.sh and build.sh.
# A stage runs in the checkout's root, and its status says whether it passed.

install_tools() {
  [[ ! -e $TOOLS_DIR/complete ]] || return 0
  local requirements=$SCE_ROOT/scripts/lib/tools.txt packages
  say "installing $(xargs <"$requirements") into $TOOLS_DIR"
  "$SCE_PYTHON" -m venv --clear "$TOOLS_DIR" >&2 &&
    pip_install "$TOOLS_DIR/bin/python" --requirement "$requirements" ||
    die "could not install the test tools; pip's reason is above"
  # The tests see PyTorch through a path file, so that its environment stays as it is.
  packages=("$TOOLS_DIR"/lib/python*/site-packages)
  "$SCE_PYTHON" -c 'import sys; print(*sys.path[1:], sep="\n")' >"${packages[0]}/torch.pth"
  touch "$TOOLS_DIR/complete"
}

ensure_tools() {
  TOOLS_DIR=$DATA_DIR/tools/$(sha256sum - "$SCE_ROOT/scripts/lib/tools.txt" <<<"$SCE_PYTHON" |
    cut -c-64 | sha256sum | cut -c-16)
  locked "$DATA_DIR/tools" install_tools
}

# Prints the project's files that match the tests FIND_ARGUMENT..., each ended by a null.
project_files() {
  local folder
  for folder in */; do
    [[ $folder =~ ^(build|build-.*|dist|runs|shared)/$ || -e $folder/CMakeCache.txt ]] ||
      find "$folder" -type f \( "$@" \) -print0
  done
}

stage_format() {
  project_files -name '*.cc' -o -name '*.h' -o -name '*.cuh' -o -name '*.proto' |
    xargs -0 -n 50 -P "$(nproc)" clang-format-14 --dry-run --Werror
}

stage_ruff() {
  local files status=0
  mapfile -d '' files < <(project_files -name '*.py')
  "$TOOLS_DIR/bin/ruff" check --force-exclude "${files[@]}" || status=1
  "$TOOLS_DIR/bin/ruff" format --force-exclude --check "${files[@]}" || status=1
  return "$status"
}

stage_mypy() { "$TOOLS_DIR/bin/python" -m mypy; }

stage_shellcheck() {
  local files
  mapfile -d '' files < <(project_files -name '*.sh' -o -path 'scripts/*' -perm -u+x)
  shellcheck .ci/run "${files[@]}"
}

# Runs on the units that the build compiles, so a unity build reads each library's headers once.
stage_tidy() {
  sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' "$BUILD_DIR/compile_commands.json" | grep -v '\.pb\.cc$' |
    xargs -d '\n' ls -S | # The longest first.
    xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy --quiet --config-file=.clang-tidy -p "$BUILD_DIR" \
      --extra-arg=-Wno-unknown-warning-option 2>&1 |
    sed '/^[0-9]* warnings\? generated\.$/d'
}

stage_ctest() {
  ctest --test-dir "$BUILD_DIR" --parallel "$(nproc)" --output-on-failure --no-tests=error \
    --timeout 900
}

stage_pytest() {
  local workers=auto
  # Tests that time kernels need the GPU to themselves.
  [[ -z ${SCE_TEST_GPU:-} ]] || workers=0
  "$TOOLS_DIR/bin/python" -m pytest -q --durations 5 --numprocesses "$workers" --maxprocesses 4 \
    --dist loadfile --no-loadscope-reorder # Or else the files of few, slow tests would come last.
}
