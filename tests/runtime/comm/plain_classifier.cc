#include "tests/runtime/comm/plain_classifier.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::testing {
namespace {

using Numbers = PlainClassifier::Numbers;

double Inner(const Numbers& a, const Numbers& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// Replaces the logits by the loss's gradient, and returns the loss.
double CrossEntropy(Numbers& logits, int label) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - largest);
  const double loss = std::log(sum) + largest - logits[label];
  for (double& logit : logits) logit = std::exp(logit - largest) / sum;
  logits[label] -= 1;
  return loss;
}

}  // namespace

PlainClassifier::PlainClassifier(const Settings& settings, int classes, const Numbers& front, const Numbers& matrix,
                                 const Numbers& bias)
    : settings_(settings), classes_(classes), front_{front}, matrix_{matrix}, bias_{bias} {}

Numbers PlainClassifier::Row(int index) const {
  const auto width = std::ssize(matrix()) / classes_;
  return {matrix().begin() + index * width, matrix().begin() + (index + 1) * width};
}

double PlainClassifier::Linear(const Numbers& features, int label, Numbers& of_features) {
  Numbers z(classes_);
  for (int c = 0; c < classes_; ++c) z[c] = Inner(Row(c), features) + (bias().empty() ? 0 : bias()[c]);
  const bool is_summed = settings_.head == Head::kSummedLogits;
  const double loss = is_summed ? std::reduce(z.begin(), z.end()) : CrossEntropy(z, label);
  if (is_summed) z.assign(classes_, 1);
  for (int c = 0; c < classes_; ++c) {
    if (!bias().empty()) bias_.gradient[c] += z[c];
    for (size_t d = 0; d < features.size(); ++d) {
      matrix_.gradient[c * features.size() + d] += z[c] * features[d];
      of_features[d] += z[c] * matrix()[c * features.size() + d];
    }
  }
  return loss;
}

double PlainClassifier::ArcFace(const Numbers& features, int label, Numbers& of_features) {
  constexpr double kMargin = 0.5, kScale = 64;
  const double length = std::sqrt(Inner(features, features));
  Numbers lengths(classes_), cosines(classes_), z(classes_);
  for (int c = 0; c < classes_; ++c) {
    lengths[c] = std::sqrt(Inner(Row(c), Row(c)));
    cosines[c] = Inner(Row(c), features) / (length * lengths[c]);
    z[c] = kScale * cosines[c];
  }
  const double t = cosines[label], angle = std::acos(t);
  const bool is_main_branch = t > -std::cos(kMargin);
  z[label] = kScale * (is_main_branch ? std::cos(angle + kMargin) : t - kMargin * std::sin(kMargin));
  const double loss = CrossEntropy(z, label);
  if (is_main_branch) z[label] *= std::sin(angle + kMargin) / std::sin(angle);
  for (int c = 0; c < classes_; ++c) {
    for (size_t d = 0; d < features.size(); ++d) {
      const double x = features[d] / length, w = matrix()[c * features.size() + d] / lengths[c];
      matrix_.gradient[c * features.size() + d] += kScale * z[c] * (x - cosines[c] * w) / lengths[c];
      of_features[d] += kScale * z[c] * (w - cosines[c] * x) / length;
    }
  }
  return loss;
}

double PlainClassifier::Step(const Numbers& samples, const Numbers& labels) {
  const auto count = std::ssize(labels), inputs = std::ssize(samples) / count, width = std::ssize(matrix()) / classes_;
  double loss = 0;
  for (int64_t n = 0; n < count; ++n) {
    const Numbers x(samples.begin() + n * inputs, samples.begin() + (n + 1) * inputs);
    Numbers features = front().empty() ? x : Numbers(width), of_features(width);
    for (int64_t i = 0; i < std::ssize(front()); ++i) features[i / inputs] += front()[i] * x[i % inputs];
    const auto label = static_cast<int>(labels[n]);
    loss +=
        settings_.head == Head::kArcFace ? ArcFace(features, label, of_features) : Linear(features, label, of_features);
    for (int64_t i = 0; i < std::ssize(front()); ++i) front_.gradient[i] += of_features[i / inputs] * x[i % inputs];
  }
  loss /= static_cast<double>(count);
  const double gamma = settings_.gamma, miss = 1 - std::exp(-loss), focus = gamma == 0 ? 1 : std::pow(miss, gamma);
  const double slope = gamma == 0 ? 1 : focus + gamma * focus / miss * (1 - miss) * loss;
  for (Trained* weights : {&front_, &matrix_, &bias_}) {
    for (size_t i = 0; i < weights->values.size(); ++i) {
      weights->velocity[i] =
          settings_.momentum * weights->velocity[i] + slope * weights->gradient[i] / static_cast<double>(count);
      weights->values[i] -= settings_.rate * weights->velocity[i];
      weights->gradient[i] = 0;
    }
  }
  return focus * loss;
}

}  // namespace weft::testing
