# shellcheck shell=bash
# What the scripts share: the package lists, and how missing packages are installed. Sourcing it enters the repository.

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." || exit

# CUDA is never installed. CMake uses it where it finds it. "a|b" is b where the distribution lacks a; clang-tidy 22
# skips system headers, which makes it five times as fast.
declare -rA PACKAGES=(
  [build]='g++ cmake ninja-build protobuf-compiler libprotobuf-dev libabsl-dev libopenmpi-dev openmpi-bin libdnnl-dev
           libhwy-dev libcli11-dev nlohmann-json3-dev zlib1g-dev libzip-dev libjpeg-dev libpng-dev
           libexif-dev libfftw3-dev libicu-dev libhdf5-dev libonnx-dev libyaml-cpp-dev libopenblas0-openmp
           libmimalloc-dev libsleef-dev libxbyak-dev'
  [deb]='dpkg-dev file'
  [pip]='python3-pip'
  [data]='dataset-fashion-mnist'
  [tests]='ccache libgtest-dev libgmock-dev librapidcheck-dev python3-dev python3-numpy python3-venv graphviz'
  [slurm]='slurmctld slurmd slurm-client munge iproute2'
  [lint]='git clang-format-19 clang-tidy-22|clang-tidy-19 shellcheck python3-venv'
  [fuzz]='clang-22|clang-19 libclang-rt-22-dev|libclang-rt-19-dev llvm-22|llvm-19'
)

say() { printf '==> %s\n' "$*" >&2; }

# timed NAME COMMAND... also says how long it took.
timed() {
  local start=$SECONDS
  say "$1"
  "${@:2}"
  local status=$?
  say "$1 took $((SECONDS - start)) s"
  return "$status"
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null && sudo "$@"
  fi
}

is_installed() { dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed; }

# install_packages GROUP... installs what is missing from those groups of PACKAGES, and otherwise names it.
install_packages() {
  local group package i wanted=() missing=()
  for group; do
    for package in ${PACKAGES[$group]}; do wanted+=("$package"); done
  done
  if ! command -v apt-get >/dev/null; then
    say "This system has no apt-get. It needs its own equivalents of these Debian packages: ${wanted[*]}"
    return
  fi
  for package in "${wanted[@]}"; do is_installed "${package%|*}" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0

  say "Installing ${missing[*]}"
  # One unreachable source fails the update, yet the others may have all that is needed.
  as_root apt-get update -qq || true
  for i in "${!missing[@]}"; do
    if apt-cache show "${missing[i]%|*}" &>/dev/null; then missing[i]=${missing[i]%|*}; else missing[i]=${missing[i]#*|}; fi
  done
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends --no-remove -o DPkg::Lock::Timeout=120 "${missing[@]}" ||
    die "packages are missing and could not be installed. As root, run: apt-get install ${missing[*]}"
}

# For the test that starts a Slurm of its own, and is skipped without one. Slurm's services start only where
# /etc/slurm/slurm.conf exists, and a machine that has that file, or a Slurm from elsewhere, is left alone.
install_slurm() {
  [[ ! -e /etc/slurm/slurm.conf && -z ${SLURM_CONF-} ]] || return 0
  ! command -v sbatch >/dev/null || is_installed slurm-client || return 0
  (install_packages slurm) || say "Going on without Slurm"
}

# Where there is CUDA, fetches the headers of cudnn-frontend, which only its wheel carries. weft also builds without.
install_cudnn_frontend() {
  local wheel folder=build/cudnn-frontend
  wheel=$(<cmake/cudnn-frontend.txt)
  [[ ! -f $folder/include/cudnn_frontend.h ]] || return 0
  command -v nvcc >/dev/null || [[ -d ${CUDAToolkit_ROOT:-/usr/local/cuda} ]] || return 0
  say "Fetching $wheel"
  python3 -m pip --version &>/dev/null || (install_packages pip) || true
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --only-binary=:all: --upgrade \
    --target "$folder" "$wheel" || say "Going on without cudnn-frontend"
}

# install_python FOLDER REQUIREMENT... makes a virtual environment with those packages, unless it is there.
install_python() {
  [[ $(cat "$1/pins" 2>/dev/null) != "${*:2}" ]] || return 0
  say "Installing ${*:2}"
  python3 -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile "${@:2}"
  echo "${*:2}" >"$1/pins"
}

# lend_omp_header FOLDER puts an omp.h for clang there. Installing clang's own would remove that of any other clang.
# GCC's serves, less an attribute's arguments.
lend_omp_header() {
  [[ ! -f $1/omp.h ]] || return 0
  mkdir -p "$1"
  sed 's/__malloc__ (omp_free)/__malloc__/' "$(g++ -print-file-name=include/omp.h)" >"$1/omp.h"
}

# Has the compiler of a newly configured build, clang-tidy and the simulated GPU keep their results by content, outside
# the checkout.
use_caches() {
  export WEFT_CI_CACHE=${WEFT_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft-ci}
  export WEFT_SIM_CACHE=${WEFT_SIM_CACHE:-$WEFT_CI_CACHE/simulated-gpu}
  command -v ccache >/dev/null || return 0
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=$WEFT_CI_CACHE/ccache CCACHE_MAXSIZE=2G
  # A miss then costs no extra pass of the preprocessor, and precompiled headers count by their content.
  export CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# build_in FOLDER TARGET...
build_in() {
  # A compiler can take a gigabyte, so Ninja's default of two jobs more than there are cores may not fit.
  local cores gigabytes jobs
  cores=$(nproc)
  gigabytes=$(awk '/^MemAvailable:/ { print int($2 / 2^20) + 1 }' /proc/meminfo)
  jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < gigabytes ? cores : gigabytes))}
  cmake --build "$1" --parallel "$jobs" --target "${@:2}"
}
