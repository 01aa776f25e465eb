# Sourced by the other scripts: finds uv and a Python, and keeps .venv in step with the lock.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

find_uv() {
  # A pyenv shim is on PATH even when the selected Python has no uv, so ask it to run.
  if uv --version >/dev/null 2>&1; then
    uv=uv
    return
  fi
  uv=$root/.tools/bin/uv
  [ -x "$uv" ] && return
  echo "Installing uv into .tools" >&2
  python3 -m pip install --quiet --target "$root/.tools" uv >"$root/.tools.log" 2>&1 || {
    cat "$root/.tools.log" >&2
    echo "Could not install uv with pip. Install uv yourself and run this again." >&2
    exit 1
  }
  rm -f "$root/.tools.log"
}

find_python() {
  local pyenv=${PYENV_ROOT:-$HOME/.pyenv} candidate
  command -v pyenv >/dev/null 2>&1 && pyenv_on_path=$(dirname "$(dirname "$(command -v pyenv)")")
  for candidate in python3.12 {"$pyenv","${pyenv_on_path:-$pyenv}"}/versions/3.1[2-9]*/bin/python3 \
    python3.13 python3.14 python3; do
    if "$candidate" -c 'import sys; assert sys.version_info >= (3, 12); print(sys.executable)' \
      2>/dev/null; then
      return
    fi
  done
  echo 3.12 # none is installed: uv downloads one where the network allows
}

# install LEVEL ARGUMENTS...: runs `uv pip install ARGUMENTS` unless this lock already did.
install() {
  local stamp=$venv/.installed-$1 wanted
  shift
  wanted=$(cat "$root/pyproject.toml" "$root/requirements.lock" | cksum)
  [ "$(cat "$stamp" 2>/dev/null)" = "$wanted $root" ] && return
  find_uv
  echo "Installing unforge into .venv" >&2
  [ -x "$venv/bin/python" ] || "$uv" venv --quiet --python "$(find_python)" "$venv"
  (cd "$root" && "$uv" pip install --quiet --python "$venv" --constraints requirements.lock "$@")
  "$venv/bin/python" -m compileall -q "$root/src"
  echo "$wanted $root" >"$stamp"
}
