#pragma once

#include "runtime/backends/cuda/device/kernels.h"
#include "runtime/backends/cuda/device/libraries.h"
#include "runtime/backends/cuda/device/records.h"
#include "runtime/backends/rejections.h"

namespace weft::runtime {

// What the plans on one GPU share.
struct CudaContext {
  int device;
  int threads;
  RunOptions options;
  const Communicator& communicator;
  DiskCache cache;  // For data that is valid only for this GPU model, these versions and options.
  Kernels kernels;
  Records records;
  Rejections rejections{};
  Stream own_stream = NewStream();
  std::unique_ptr<Library> cublas{}, cudnn{}, cusolver{};  // Opened when first needed.
  std::unique_ptr<CollectiveLibrary> nccl{};               // Without it, collectives go through host memory and MPI.

  cudaStream_t stream() const { return own_stream.get(); }
  Precision precision() const { return options.precision.value_or(Precision::kFp32); }
};

}  // namespace weft::runtime
