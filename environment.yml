# All that weft needs to build and run, for a machine on which you are not root:
#
#   micromamba create -f environment.yml && micromamba activate weft    # or conda, or mamba
#   DATA_DIR=fashion-mnist scripts/quickstart
#
# DATA_DIR holds the four *-ubyte.gz files that https://github.com/zalandoresearch/fashion-mnist links to. To run across
# a cluster's nodes, remove openmpi, and load the site's own MPI.
name: weft
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - openmpi >=5
  - libprotobuf
  - libabseil
  - onednn >=3
  - fftw
  - libhwy
  - sleef
  - xbyak
  - mimalloc
  - cli11
  - nlohmann_json
  - yaml-cpp
  - zlib
  - libzip
  - icu
  - libjpeg-turbo
  - libexif
  - libpng
  - hdf5
  - libonnx
  - liblapack
