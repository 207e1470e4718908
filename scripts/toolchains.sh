# shellcheck shell=bash
# Sourced by the other scripts: installs compilers and runtimes, and says what it installs.

# Debian's libomp packages conflict with each other, so each runtime is unpacked here instead.
tools=${OMPLENS_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/omplens-tools}

die() {
  echo "error: $*" >&2
  exit 1
}

is_debian() {
  grep -qx 'ID=debian' /etc/os-release 2>/dev/null
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "there is no sudo; run this as root: $*"
  fi
}

update_package_lists() {
  # An unreachable third-party source must not stop us; a missing package is reported later.
  [ -n "${lists_are_fresh:-}" ] || as_root apt-get update -qq || true
  lists_are_fresh=1
}

install_packages() {
  local missing=() package
  for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  is_debian || die "these Debian packages are missing, and this is not Debian: ${missing[*]}"
  echo "installing with apt-get: ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# once FOLDER COMMAND...: runs the command in a scratch folder, which becomes FOLDER if it succeeds.
once() {
  local folder=$1 scratch
  shift
  [ ! -d "$folder" ] || return 0
  mkdir -p "$tools"
  scratch=$(mktemp -d "$folder.XXXXXX")
  chmod 755 "$scratch"
  (cd "$scratch" || exit; "$@")
  mv "$scratch" "$folder"
}

unpack_packages() {
  echo "unpacking into $tools: $*"
  update_package_lists
  apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@"
  for archive in *.deb; do
    dpkg -x "$archive" .
    rm "$archive"
  done
}

install_llvm() {
  local version=$1 runtime=("libomp-$1-dev" "libomp5-$1")
  # Debian's libomptarget 22 runs on libomp 19.
  [ "$version" != 22 ] || runtime=(libomp-22-dev libomp5-19 liboffload-22 liboffload-22-dev)
  install_packages "clang-$version" "clang-tools-$version" "llvm-$version" "lld-$version"
  once "$tools/llvm-$version" unpack_packages "${runtime[@]}"
}

# borrow_llvm VERSION SUITE: unpacks a version that this Debian lacks from a later one, together with
# the glibc that it needs.
borrow_llvm() {
  install_packages patchelf debian-archive-keyring
  once "$tools/llvm-$1" unpack_from_suite "$1" "$2"
}

unpack_from_suite() {
  local version=$1 suite=$2 mirror file
  local packages=("clang-$version" "clang-tools-$version" "llvm-$version" "libomp-$version-dev")
  local system=$tools/llvm-$version/usr/lib/x86_64-linux-gnu
  [ "$version" -lt 20 ] || packages+=("liboffload-$version-dev")
  echo "unpacking into $tools, from $suite: ${packages[*]}"
  update_package_lists
  # shellcheck disable=SC2016 # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  mkdir -p apt/lists/partial apt/archives/partial
  touch apt/status
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >apt/list
  local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o "Dir::Etc::sourcelist=$PWD/apt/list"
    -o Dir::Etc::sourceparts=none -o "Dir::State::lists=$PWD/apt/lists"
    -o "Dir::State::status=$PWD/apt/status" -o "Dir::Cache=$PWD/apt")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "${packages[@]}"
  for file in apt/archives/*.deb; do
    dpkg -x "$file" .
  done
  rm -r apt

  for file in "usr/lib/llvm-$version/bin"/{clang,clang-linker-wrapper,*-offload-*,llvm-objcopy}; do
    [ -L "$file" ] || patchelf --set-interpreter "$system/ld-linux-x86-64.so.2" \
      --force-rpath --set-rpath "$system/../llvm-$version/lib:$system" "$file"
  done
  # A library's own RUNPATH would hide the executable's path from it.
  find usr/lib -type f \( -name 'libLLVM*.so.*' -o -name 'libclang-cpp.so.*' -o -name 'libomp*.so.*' \) \
    -exec patchelf --remove-rpath {} \;
}

# install_wheels NAME REQUIREMENT...
install_wheels() {
  local name=$1
  shift
  [ -d "$tools/$name" ] || echo "installing from PyPI into $tools/$name: $*"
  once "$tools/$name" python3 -m pip install --quiet --disable-pip-version-check --no-deps --target . "$@"
}

# Their libraries are data files, which `pip install --target` drops.
unpack_intel_runtime() {
  local wheel
  echo "unpacking into $tools: Intel's OpenMP runtime, from PyPI"
  python3 -m pip download --quiet --disable-pip-version-check --no-deps \
    intel-openmp==2025.3.1 intel-cmplr-lib-rt==2025.3.1
  for wheel in *.whl; do
    python3 -m zipfile -e "$wheel" wheels
  done
  mkdir lib
  mv wheels/*.data/data/lib/*.so* lib
  rm -r ./*.whl wheels
}

# Sets `offload_cc` to a command that compiles for the host plugin, and makes its runtime loadable.
choose_compiler() {
  local version=22 lib
  if is_debian; then
    install_packages build-essential
    command -v clang-22 >/dev/null || { update_package_lists; apt-cache show clang-22 >/dev/null 2>&1; } || version=19
    install_llvm "$version"
    lib=$tools/llvm-$version/usr/lib/llvm-$version/lib
    export PATH=/usr/lib/llvm-$version/bin:$PATH
    offload_cc=(clang -isystem "$(echo "$lib"/clang/*/include)")
  else
    command -v clang >/dev/null || die "clang is not on PATH; omplens needs clang 14 to 23 with libomp and libomptarget"
    lib=$(clang -print-resource-dir)/../..
    lib=$lib:$lib/$(clang -print-target-triple)
    offload_cc=(clang)
  fi
  export LIBRARY_PATH=$lib${LIBRARY_PATH:+:$LIBRARY_PATH} LD_LIBRARY_PATH=$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  offload_cc+=(-g -fopenmp -fopenmp-version=51 "-fopenmp-targets=$(clang -print-target-triple)" "-L${lib%%:*}")
  printf 'int main(void) {\n#pragma omp target\n{}\n}\n' | "${offload_cc[@]}" -x c - -o /dev/null ||
    die "$(command -v clang) cannot build an offload program; it needs libomp and libomptarget"
}
