# What the build and its tests need, from conda-forge: conda env create -f environment.yml
name: sparseflow
channels: [conda-forge, nodefaults]
dependencies:
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - pkg-config
  - catch2
  - cli11
  - ffmpeg
  - fftw
  - fmt
  - hdf5
  - libhwy
  - libjpeg-turbo
  - liblbfgs
  - libmatio
  - libopencv
  - libtiff>=4.5
  - libzip
  - nlohmann_json
  - openblas=*=*pthreads*
  - openmpi
  - tbb-devel
  - xtensor
  - xtensor-blas
  - zlib
