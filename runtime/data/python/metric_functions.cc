#include "runtime/data/python/metric_functions.h"

#include <absl/strings/str_cat.h>

#include <cstring>

#include "base/check.h"
#include "base/spelling.h"
#include "runtime/data/python/interpreter.h"

namespace weft::runtime::python {
namespace {

template <class Number>
Number FirstNumberOf(const Message& reply) {
  Number number{};
  Check(reply.payload.size() >= sizeof number, "Python's reply is too short");
  std::memcpy(&number, reply.payload.data(), sizeof number);
  return number;
}

void CheckMetricFields(const lbann_data::Metric::PythonMetric& metric, const proto::SourceMap& sources) {
  for (const auto& [field, value] :
       {std::pair{"name", metric.name()}, {"module", metric.module()}, {"function", metric.function()}}) {
    if (value.empty()) throw Error(sources.Of(metric), absl::StrCat("the python_metric needs a ", field));
    if (value.find('\0') != std::string::npos)
      throw Error(sources.Of(metric, field), absl::StrCat(field, " has a zero byte"));
  }
}

}  // namespace

MetricFunctions::MetricFunctions(const proto::Document& document, const std::string& path, int rank, uint64_t seed) {
  std::map<std::string, std::shared_ptr<Interpreter>> interpreters;
  const auto& metrics = document.root.model().metric();
  for (int place = 0; place < metrics.size(); ++place) {
    if (!metrics[place].has_python_metric()) continue;
    const auto& metric = metrics[place].python_metric();
    CheckMetricFields(metric, document.sources);
    std::shared_ptr<Interpreter>& interpreter = interpreters[metric.module_dir()];
    if (!interpreter) {
      interpreter = Interpreter::Start(metric.module_dir(), seed, /*workers=*/1, document.sources.Of(metric),
                                       "the metric " + Quoted(metric.name()));
    }
    const Message reply =
        interpreter->Open(Kind::kOpenMetric, {"d", metric.module(), metric.function(), path, absl::StrCat(rank)});
    if (reply.kind == Kind::kFailure) {
      const Failure failure(reply);
      throw failure.At(document.sources.Of(metric, failure.field.empty() ? "module" : failure.field));
    }
    functions_.push_back({place, interpreter, FirstNumberOf<uint64_t>(reply), document.sources.Of(metric, "function")});
  }
}

std::map<int, double> MetricFunctions::Call(uint64_t seed) const {
  std::map<int, double> values;
  for (const auto& [place, interpreter, source, position] : functions_) {
    std::vector<uint64_t> request = StartOfRead(source);
    request.insert(request.end(), {/*index=*/0, seed});
    const auto task =
        interpreter->Submit({reinterpret_cast<const char*>(request.data()), request.size() * sizeof(uint64_t)});
    interpreter->Await(*task, {});
    if (task->reply->kind == Kind::kFailure) throw Failure(*task->reply).At(position);
    values[place] = FirstNumberOf<double>(*task->reply);
  }
  return values;
}

}  // namespace weft::runtime::python
