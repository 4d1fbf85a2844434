// MPI's lifetime in a Python process, and how ranks compare what they are about to do.

#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <array>

#include "bindings.h"
#include "runtime/comm/communicator.h"
#include "runtime/comm/launched.h"

namespace weft::python {
namespace {

bool HasMpiStarted() {
  int has_started = 0;
  MPI_Initialized(&has_started);
  return has_started != 0;
}

bool HasMpiEnded() {
  int has_ended = 0;
  MPI_Finalized(&has_ended);
  return has_ended != 0;
}

void StartMpi() {
  // Python loads libraries with RTLD_LOCAL, but the plugins of some Open MPI builds look for its symbols globally.
  if (Dl_info library{}; dladdr(reinterpret_cast<void*>(&MPI_Init_thread), &library) != 0)
    dlopen(library.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  static const pid_t kRank = getpid();  // A forked child must leave MPI alone.
  Py_AtExit([] {
    if (getpid() == kRank && !HasMpiEnded()) MPI_Finalize();
  });
}

// The ranks that a launcher has started; nothing if this process is alone.
std::optional<MPI_Fint> WorldHandle() {
  if (!HasMpiStarted()) {
    if (!runtime::IsLaunchedWithOthers()) return std::nullopt;
    StartMpi();
  }
  if (HasMpiEnded()) throw Error({}, "MPI has been finalized").Hint("to run without it, pass comm=\"self\"");
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  runtime::CheckTaskCount(size);
  return MPI_Comm_c2f(MPI_COMM_WORLD);
}

// Fortran's handles are integers in every MPI, so mpi4py's headers are not needed.
std::optional<MpiComm> FromHandle(std::optional<MPI_Fint> handle) {
  if (!handle) return std::nullopt;
  if (!HasMpiStarted()) {
    throw Error({}, "weft was given a communicator, but its own MPI library has not been started")
        .Hint("if mpi4py has started MPI, it uses another library: install it for the MPI that weft was built with");
  }
  if (HasMpiEnded()) throw Error({}, "weft was given a communicator after MPI was finalized");
  return MpiComm(MPI_Comm_f2c(*handle));
}

class Ranks {
 public:
  explicit Ranks(std::optional<MPI_Fint> handle) : comm_(FromHandle(handle)), communicator_(comm_) {}

  int rank() const { return communicator_.rank(); }
  int size() const { return communicator_.size(); }
  void ApplyTo(RunOptions& options) const { options.comm = comm_; }

  // Every rank's text if they differ. That is rare, so at first only a hash is sent.
  std::vector<std::string> Disagreement(const std::string& text) const {
    constexpr const char* kWhat = "the comparison of the ranks' calls";
    const size_t own = std::hash<std::string>()(text);
    std::array first = {own};
    communicator_.Broadcast(std::as_writable_bytes(std::span(first)), 0, kWhat);
    return communicator_.Any(first[0] != own, kWhat) ? communicator_.AllGather(text, kWhat)
                                                     : std::vector<std::string>();
  }

 private:
  std::optional<MpiComm> comm_;
  runtime::Communicator communicator_;
};

}  // namespace

void BindRanks(nb::module_& module) {
  module.def("world_handle", WorldHandle);
  module.def("rank_and_size_in_world", [] {
    std::pair place = {0, 1};
    if (!WorldHandle()) return place;
    MPI_Comm_rank(MPI_COMM_WORLD, &place.first);
    MPI_Comm_size(MPI_COMM_WORLD, &place.second);
    return place;
  });
  module.def("abort", [] {
    if (!HasMpiEnded()) MPI_Abort(MPI_COMM_WORLD, 1);
  });
  nb::class_<Ranks>(module, "Ranks")
      .def(nb::init<std::optional<MPI_Fint>>(), nb::arg("handle").none(), WithoutGil())
      .def_prop_ro("rank", &Ranks::rank)
      .def_prop_ro("size", &Ranks::size)
      .def("apply_to", &Ranks::ApplyTo)
      .def("disagreement", &Ranks::Disagreement, WithoutGil());
}

}  // namespace weft::python
