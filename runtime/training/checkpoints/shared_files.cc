#include "runtime/training/checkpoints/shared_files.h"

namespace weft::runtime {
namespace {

template <class Number>
void BroadcastList(const Communicator& ranks, std::vector<Number>& list) {
  constexpr const char* kWhat = "the broadcast of a stored tensor";
  std::array size = {list.size()};
  ranks.Broadcast(std::as_writable_bytes(std::span(size)), 0, kWhat);
  list.resize(size[0]);
  ranks.Broadcast(std::as_writable_bytes(std::span(list)), 0, kWhat);
}

}  // namespace

FileSum WriteTensors(const Communicator& ranks, const std::filesystem::path& path, std::vector<TensorSource> tensors,
                     const std::string& preprocessing) {
  std::optional<NewFile> file;
  std::exception_ptr failure;
  // Fetching a tensor may be collective, so after a write error the first rank must keep fetching.
  WriteSafetensors(
      std::move(tensors),
      [&](std::string_view piece) {
        if (ranks.rank() != 0 || failure) return;
        try {
          if (!file) file.emplace(path);
          file->Write(piece);
        } catch (const Error&) {
          failure = std::current_exception();
        }
      },
      preprocessing);
  FileSum sum;
  ranks.OnFirstRank(
      [&] {
        if (failure) std::rethrow_exception(failure);
        sum = file->Finish();
      },
      "the allgather that follows the first rank's writing of tensors");
  return sum;
}

SharedTensors::SharedTensors(const Communicator& ranks, const std::filesystem::path& path) : ranks_(ranks) {
  ranks.OnFirstRank([&] { file_.emplace(path); }, "the allgather that follows the first rank's reading of tensors");
}

std::optional<Tensor> SharedTensors::Read(const std::string& name) {
  std::optional<Tensor> found;
  ranks_.OnFirstRank([&] { found = file_->Read(name); },
                     "the allgather that follows the first rank's reading of tensors");
  if (!ranks_.Any(found.has_value(), "the broadcast of a stored tensor")) return std::nullopt;
  if (!found) found.emplace();
  BroadcastList(ranks_, found->dims);
  BroadcastList(ranks_, found->values);
  return found;
}

}  // namespace weft::runtime
