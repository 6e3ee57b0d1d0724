# shellcheck shell=bash
# Sourced by the suites: installs the outside programs that they check against.
#
# Installs are kept outside the checkout, one folder for each list of packages, so checkouts share
# them. Each function does nothing the second time, and is safe when two suites run at once.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/shapewatch-ci
mkdir -p "$tools"

# need_apt PACKAGE...: Debian packages.
need_apt() {
  local sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  (
    flock 9
    [ "$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed)" = $# ] && exit
    $sudo apt-get update -qq &&
      $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@"
  ) 9>"$tools/apt.lock" >&2
}

# need_conda PACKAGE...: conda-forge programs, put on PATH.
need_conda() { _install _conda "$@" && PATH=$installed/bin:$PATH; }
_conda() { micromamba create -qy -p "$installed" -c conda-forge "$@"; }

# need_pip REQUIREMENT...: a virtual environment, whose `python` and programs come first on PATH.
need_pip() { _install _pip "$@" && PATH=$installed/bin:$PATH; }
_pip() { python3 -m venv "$installed" && "$installed/bin/pip" install -q --no-compile "$@"; }

# need_npm PACKAGE...: npm packages, for PATH and `require`. `import` ignores NODE_PATH, so ES modules
# need a link in their folder or above it: ln -sfn "$NODE_PATH" FOLDER/node_modules
need_npm() {
  _install _npm "$@" && export NODE_PATH=$installed/node_modules && PATH=$NODE_PATH/.bin:$PATH
}
_npm() { npm install --loglevel=error --prefix "$installed" "$@"; }

# need_shapewatch: builds the debug binary and puts it on PATH.
need_shapewatch() {
  cargo build --quiet --locked --manifest-path "$repo/Cargo.toml" &&
    PATH=${CARGO_TARGET_DIR:-$repo/target}/debug:$PATH
}

# Runs an installer once for its arguments, into the folder that it leaves in $installed.
_install() {
  installed=$tools/${1#_}-$(echo "$*" | sha256sum | cut -c1-12)
  (
    flock 9
    [ -e "$installed/.complete" ] && exit
    rm -rf "$installed" && "$@" && echo "${*:2}" >"$installed/.complete"
  ) 9>"$installed.lock" >&2
}

# free_port: prints a loopback port that nothing listens on.
free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}
