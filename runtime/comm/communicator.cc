#include "runtime/comm/communicator.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>

#include "runtime/comm/mpi_state.h"
#include "runtime/comm/waiting.h"

namespace weft::runtime {
namespace {

template <class Handle>
Handle FromBits(std::intptr_t bits) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(bits);  // NOLINT(performance-no-int-to-ptr)
  } else {
    return static_cast<Handle>(bits);
  }
}

std::optional<Error> ErrorFrom(absl::FunctionRef<void()> work) try {
  work();
  return std::nullopt;
} catch (const std::exception& exception) {
  return AsError(exception);
}

}  // namespace

void CheckMpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error({}, "MPI failed: " + text.substr(0, length));
}

void InPieces(size_t count, absl::FunctionRef<void(size_t, int)> use) {
  for (size_t done = 0; done < count; done += kMostElements)
    use(done, static_cast<int>(std::min<size_t>(count - done, kMostElements)));
}

Communicator::Communicator(const std::optional<MpiComm>& comm) {
  if (!comm) return;
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  if (is_initialized == 0) throw Error({}, "weft was given a communicator before MPI_Init");
  int level = MPI_THREAD_SINGLE, is_main_thread = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main_thread);
  if (level < MPI_THREAD_SERIALIZED && is_main_thread == 0) {
    throw Error({}, "weft was given a communicator on another thread than the one that started MPI")
        .Hint("ask MPI_Init_thread for MPI_THREAD_SERIALIZED or more");
  }
  auto given = FromBits<MPI_Comm>(comm->bits());
  if (given == MPI_COMM_NULL) throw Error({}, "weft was given MPI_COMM_NULL");
  CheckMpi(MPI_Comm_size(given, &mesh_.ranks));
  CheckMpi(MPI_Comm_rank(given, &mesh_.rank));
  if (size() == 1) return;
  const Waiting waiting("the duplication of the communicator");
  mpi_ = std::make_unique<Mpi>();
  CheckMpi(MPI_Comm_dup(given, &mpi_->comm));
  CheckMpi(MPI_Comm_set_errhandler(mpi_->comm, MPI_ERRORS_RETURN));

  MPI_Comm node = MPI_COMM_NULL;
  int node_size = 0;
  CheckMpi(MPI_Comm_split_type(mpi_->comm, MPI_COMM_TYPE_SHARED, rank(), MPI_INFO_NULL, &node));
  CheckMpi(MPI_Comm_size(node, &node_size));
  CheckMpi(MPI_Comm_rank(node, &place_on_node_));
  node_ranks_.resize(node_size);
  CheckMpi(MPI_Allgather(&mesh_.rank, 1, MPI_INT, node_ranks_.data(), 1, MPI_INT, node));
  CheckMpi(MPI_Comm_free(&node));
  mesh_.nodes.resize(size());
  CheckMpi(MPI_Allgather(node_ranks_.data(), 1, MPI_INT, mesh_.nodes.data(), 1, MPI_INT, mpi_->comm));
  CheckMpi(MPI_Allreduce(&node_size, &mesh_.ranks_per_node, 1, MPI_INT, MPI_MAX, mpi_->comm));
}

Communicator::~Communicator() {
  if (!mpi_) return;
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized == 0) MPI_Comm_free(&mpi_->comm);
}

std::shared_ptr<Communicator> Communicator::Split(int group) const {
  if (!mpi_) return std::make_shared<Communicator>(std::nullopt);
  const Waiting waiting("the split of the communicator");
  MPI_Comm part = MPI_COMM_NULL;
  CheckMpi(MPI_Comm_split(mpi_->comm, group, rank(), &part));
  auto communicator = std::make_shared<Communicator>(MpiComm(part));
  CheckMpi(MPI_Comm_free(&part));
  communicator->place_on_node_ = place_on_node_;
  return communicator;
}

void Communicator::Broadcast(std::span<std::byte> bytes, int root, const char* what) const {
  if (!mpi_) return;
  const Waiting waiting(what);
  InPieces(bytes.size(),
           [&](size_t start, int count) { CheckMpi(MPI_Bcast(&bytes[start], count, MPI_BYTE, root, mpi_->comm)); });
}

std::string Communicator::Pass(const std::string& bytes, const std::vector<int>& receivers, std::optional<int> sender,
                               const char* what) const {
  constexpr int kTag = 32767;  // The largest tag that the MPI standard guarantees.
  if (!mpi_) return sender ? bytes : "";
  const Waiting waiting(what);
  const auto transfer = [&](std::span<const std::byte> from, std::span<std::byte> to) {
    std::vector<MPI_Request> requests;
    InPieces(sender ? to.size() : 0, [&](size_t start, int count) {
      CheckMpi(MPI_Irecv(&to[start], count, MPI_BYTE, *sender, kTag, mpi_->comm, &requests.emplace_back()));
    });
    InPieces(from.size(), [&](size_t start, int count) {
      for (const int receiver : receivers)
        CheckMpi(MPI_Isend(&from[start], count, MPI_BYTE, receiver, kTag, mpi_->comm, &requests.emplace_back()));
    });
    CheckMpi(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE));
  };
  std::array<size_t, 1> own_size = {bytes.size()}, size = {0};
  transfer(std::as_bytes(std::span(own_size)), std::as_writable_bytes(std::span(size)));
  std::string received(size[0], '\0');
  transfer(std::as_bytes(std::span(bytes)), std::as_writable_bytes(std::span(received)));
  return received;
}

std::vector<std::string> Communicator::AllGather(const std::string& text, const char* what) const {
  if (!mpi_) return {text};
  const Waiting waiting(what);
  const auto length = static_cast<int>(text.size());
  std::vector<int> lengths(size()), starts(size());
  CheckMpi(MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, mpi_->comm));
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(starts.back() + lengths.back(), '\0');
  CheckMpi(MPI_Allgatherv(text.data(), length, MPI_CHAR, joined.data(), lengths.data(), starts.data(), MPI_CHAR,
                          mpi_->comm));
  std::vector<std::string> texts(size());
  for (int rank = 0; rank < size(); ++rank) texts[rank] = joined.substr(starts[rank], lengths[rank]);
  return texts;
}

void Communicator::Agree(absl::FunctionRef<void()> work, const char* what) const {
  const std::optional<Error> own = ErrorFrom(work);
  const std::vector<std::string> outcomes = AllGather(own ? SerializeError(*own) : "", what);
  const auto failure = std::ranges::find_if(outcomes, [](const std::string& outcome) { return !outcome.empty(); });
  if (failure == outcomes.end()) return;
  if (std::ranges::count(outcomes, *failure) == size()) throw SharedError(*own);
  throw SharedError(
      DeserializeError(*failure).Note({}, absl::StrCat("this happened on rank ", failure - outcomes.begin())));
}

void Communicator::OnFirstRank(absl::FunctionRef<void()> work, const char* what) const {
  const std::optional<Error> own = rank() == 0 ? ErrorFrom(work) : std::nullopt;
  const std::string outcome = AllGather(own ? SerializeError(*own) : "", what)[0];
  if (!outcome.empty()) throw SharedError(own ? *own : DeserializeError(outcome));
}

}  // namespace weft::runtime
