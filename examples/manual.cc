// The code of the manual that no other example has. The argument names the part to run:
//
//   model        writes model.prototext, a classifier for the rows of train.npy: 16 features and one of 4 classes
//   sequences    trains recurrent modules on random samples
//
// These need model.prototext:
//
//   train        trains it on all ranks
//   stoppable    trains it until SIGUSR1 comes, or the file `stop` appears
//   predict      runs it with the weights in model.safetensors
//   job, script  submit it to the scheduler

#include <mpi.h>
#include <weft/weft.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <iostream>
#include <map>

using namespace std::chrono_literals;
using namespace weft;

namespace {

int WriteClassifier() {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {16}});
  const Layer labels = Input(graph, DataField::kLabels, {.dims = {4}});
  const Layer y = Softmax(FullyConnected(x, {.num_neurons = 4}));

  const Model model = {.objective = {CrossEntropy(y, labels)},
                       .metrics = {{CategoricalAccuracy(y, labels), "accuracy", "%"}},
                       .callbacks = {PrintCallback{}},
                       .num_epochs = 5};
  const Reader reader = NumpyReader(Mode::kTraining, "train.npy", LastColumn::kLabel, {.shuffle = true});
  Export(model, {.mini_batch_size = 32}, Adam{.learn_rate = 0.001}, {reader}).Save("model.prototext");
  return 0;
}

Layer Compare(const Graph& graph, const Layer& left, const Layer& right) {
  const Weights w(graph, {.initializer = GlorotUniformInitializer{}, .optimizer = Sgd{.learn_rate = 0.1}, .name = "w"});
  const Layer a = FullyConnected(left, {.num_neurons = 8, .weights = {w}});
  const Layer b = FullyConnected(right, {.num_neurons = 8, .weights = {w}});
  return a - b;
}

Layer ReadSteps(const Graph& graph, const std::vector<Layer>& steps) {
  const FullyConnectedModule head(graph, {.size = 10, .activation = Relu});
  const LstmCell cell(graph, {.size = 256, .name = "encoder"});
  LstmState state = cell.ZeroState();
  for (const Layer& step : steps) state = cell(step, state);
  return head(state.output);
}

Layer ReadSequence(const Graph& graph, const Layer& x, const Layer& lengths) {
  const LstmModule lstm(graph, {.hidden_size = 64, .num_layers = 2});
  const Layer outputs = lstm(x);                                       // [steps, 64]
  const Layer last = lstm(x, {.lengths = lengths, .output = "last"});  // [64], at each sample's own end
  return Compare(graph, MultidimReduction(outputs, {.axes = {0}}), last);
}

int TrainOnSequences() {
  const Graph graph;
  const Layer x = Input(graph, DataField::kSamples, {.dims = {3, 5}});
  const Layer labels = Input(graph, DataField::kLabels);
  const std::vector<Layer> steps = Slice(Reshape(x, {.dims = {15}}), {.slice_points = {0, 5, 10, 15}});
  const Layer lengths = Constant(graph, {.value = 2, .num_neurons = {1}});
  const Layer features = Concatenation({ReadSteps(graph, steps), ReadSequence(graph, x, lengths)});
  const Layer y = Softmax(FullyConnected(features, {.num_neurons = 2}));
  const Experiment experiment =
      Export({.objective = {CrossEntropy(y, labels)}, .metrics = {{CategoricalAccuracy(y, labels), "accuracy", "%"}}},
             {}, Adam{}, {SyntheticReader(Mode::kTraining, {.num_samples = 128, .dims = {3, 5}, .num_labels = 2})});

  const TrainingResult result = Train(experiment, {.device = Device::kCpu});
  const double accuracy = result.training.back().metric("accuracy");
  const Tensor& w = result.weights.at("w");
  std::cout << "accuracy " << accuracy << ", " << w.values.size() << " shared weights\n";
  return 0;
}

int TrainOnRanks() {
  const Experiment experiment = Experiment::Load("model.prototext");
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  try {
    Train(experiment, {.comm = MpiComm(MPI_COMM_WORLD)});
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return 0;
}

int TrainUntilStopped() {
  const Experiment experiment = Experiment::Load("model.prototext");
  static std::atomic<bool> warned = false;
  std::signal(SIGUSR1, [](int) { warned = true; });
  const Stopping stopping = {.is_requested = [] { return warned.load(); }, .file = "stop"};
  if (Train(experiment, {}, {}, stopping).ending != Ending::kFinished) return 75;
  return 0;
}

int PredictTwoSamples() {
  constexpr int64_t kCount = 2;
  const Experiment experiment = Experiment::Load("model.prototext");
  const std::vector<float> samples(kCount * 16, 1);
  std::vector<float> probabilities(kCount * 4);
  Predictor predictor(experiment, WeightsSet::Load("model.safetensors"), {.max_batch_size = 64});
  predictor.Predict({.batch_size = kCount, .samples = samples}, {probabilities});
  for (const float probability : probabilities) std::cout << probability << "\n";
  return 0;
}

int SubmitJob() {
  const Experiment experiment = Experiment::Load("model.prototext");
  const LaunchResult result =
      Run(experiment, {.job = {.nodes = 4, .time_limit = 2h, .account = "m123"}, .mode = LaunchMode::kSubmit});
  return result.status;
}

int SubmitScript() {
  const Experiment experiment = Experiment::Load("model.prototext");
  BatchScript script({.nodes = 2, .procs_per_node = 4, .time_limit = 30min});
  script.AddShellCode("module load cuda");
  script.AddFile("model.prototext", experiment.ToText());
  script.AddParallelCommand({"cp", "/data/train.npy", "/tmp"}, {.procs_per_node = 1});
  script.AddParallelCommand({"weft", "train", "model.prototext", "--data_filename_train=/tmp/train.npy"},
                            {.exits_together = true});
  script.AddCommand({"tar", "cf", "logs.tar", "out.log", "err.log"});
  return script.Launch(LaunchMode::kSubmit).status;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, int (*)()> parts = {{"model", WriteClassifier},     {"sequences", TrainOnSequences},
                                                  {"train", TrainOnRanks},        {"stoppable", TrainUntilStopped},
                                                  {"predict", PredictTwoSamples}, {"job", SubmitJob},
                                                  {"script", SubmitScript}};
  if (argc != 2 || !parts.contains(argv[1])) {
    std::cerr << "usage: " << argv[0] << " model|sequences|train|stoppable|predict|job|script\n";
    return 2;
  }
  return parts.at(argv[1])();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
