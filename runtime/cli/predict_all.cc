#include "runtime/cli/predict_all.h"

#include "compiler/model/structure/splitting.h"
#include "proto/document.h"
#include "runtime/backends/devices.h"

namespace weft::runtime {
namespace {

constexpr const char* kWaitForBlocks = "the messages that bring the blocks of a prediction to the first rank";

// Returns the sender's list on the first rank, and nothing elsewhere.
template <class Number>
std::vector<Number> FromRank(int sender, const std::vector<Number>& own, const Communicator& ranks) {
  if (ranks.rank() == sender && sender == 0) return own;
  if (ranks.rank() == sender)
    ranks.Pass({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(Number)}, {0}, {}, kWaitForBlocks);
  if (ranks.rank() != 0) return {};
  const std::string bytes = ranks.Pass("", {}, sender, kWaitForBlocks);
  std::vector<Number> list(bytes.size() / sizeof(Number));
  std::ranges::copy(bytes, reinterpret_cast<char*>(list.data()));
  return list;
}

// On the first rank, the whole of an output for so many samples.
template <class Number>
std::vector<double> Gathered(const Block& own, const std::vector<Number>& values, int64_t count,
                             const Communicator& ranks) {
  const int64_t width = EntryCount(WholeBlock(own.whole));
  std::vector<double> whole(ranks.rank() == 0 ? count * width : 0);
  for (int sender = 0; sender < ranks.size(); ++sender) {
    const Block block = {own.whole, FromRank(sender, own.start, ranks), FromRank(sender, own.size, ranks)};
    const std::vector<Number> part = FromRank(sender, values, ranks);
    for (int64_t sample = 0; !part.empty() && sample < count; ++sample)
      PutBlock(block, &part[sample * EntryCount(block)], &whole[sample * width]);
  }
  return whole;
}

template <class Number>
void WriteOutputs(const Predictor& predictor, int64_t count, const Communicator& ranks, PredictionsFile* file,
                  absl::FunctionRef<void(const std::vector<std::span<Number>>&)> predict) {
  std::vector<std::vector<Number>> buffers;
  buffers.reserve(predictor.outputs().size());
  for (const Predictor::Output& output : predictor.outputs()) buffers.emplace_back(count * EntryCount(output.block));
  predict({buffers.begin(), buffers.end()});
  std::vector<std::vector<double>> values;
  values.reserve(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i)
    values.push_back(Gathered(predictor.outputs()[i].block, buffers[i], count, ranks));
  ranks.OnFirstRank([&] { file->Write(count, values); }, kWaitForBlocks);
}

}  // namespace

bool SplitsPredictions(const Experiment& experiment, const compiler::Mesh& ranks) {
  const proto::Document& document = DocumentOf(experiment);
  return ranks.ranks > 1 &&
         (document.root.trainer().has_mesh() || compiler::Splitting(document, ranks).ranks_per_sample() > 1);
}

void PredictAll(Predictor& predictor, const PredictionInputs& inputs, const Communicator& ranks,
                PredictionsFile* file) {
  const Block& block = predictor.input_block();
  Split split = inputs.split;
  split.is_float64 = inputs.in_double;
  const Communicator alone(std::nullopt);
  const std::unique_ptr<Backend> host = MakeCpuBackend(1, Precision::kFp32, alone);
  std::optional<BatchQueue> batches;
  ranks.Agree([&] {
    const BatchShare share({block.size == block.whole ? std::nullopt : std::optional(block)});
    batches.emplace(split, inputs.batching, share, *host, split.dataset->facts.is_slow ? inputs.reader_workers : 1)
        .Start(0);
  });
  for (int64_t step = 0; step < inputs.batching.steps(); ++step) {
    Batch batch;
    ranks.Agree([&] { batch = batches->Next(); });
    if (inputs.in_double) {
      WriteOutputs<double>(predictor, batch.size, ranks, file, [&](const auto& outputs) {
        predictor.PredictInDouble({batch.size, batch.wide_samples, batch.lengths}, outputs);
      });
    } else {
      WriteOutputs<float>(predictor, batch.size, ranks, file, [&](const auto& outputs) {
        predictor.Predict({batch.size, batch.samples, batch.lengths}, outputs);
      });
    }
  }
}

}  // namespace weft::runtime
