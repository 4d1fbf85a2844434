#pragma once

#include <vector>

// A classifier and its gradients as plain loops in float64, which share no code with weft.
namespace weft::testing {

class PlainClassifier {
 public:
  using Numbers = std::vector<double>;
  enum class Head { kSummedLogits, kCrossEntropy, kArcFace };

  struct Settings {
    Head head;
    double rate, momentum = 0, gamma = 0;
  };

  // Matrices have a row for each output. `front` and `bias` may be empty.
  PlainClassifier(const Settings& settings, int classes, const Numbers& front, const Numbers& matrix,
                  const Numbers& bias);

  // One step of SGD on the mean loss, which it returns.
  double Step(const Numbers& samples, const Numbers& labels);

  const Numbers& front() const { return front_.values; }
  const Numbers& matrix() const { return matrix_.values; }
  const Numbers& bias() const { return bias_.values; }

 private:
  struct Trained {
    Numbers values, gradient = Numbers(values.size()), velocity = gradient;
  };

  // Adds to the gradients of the matrix and the bias, and to that of the features, and returns the sample's loss.
  double Linear(const Numbers& features, int label, Numbers& of_features);
  double ArcFace(const Numbers& features, int label, Numbers& of_features);
  Numbers Row(int index) const;

  Settings settings_;
  int classes_;
  Trained front_, matrix_, bias_;
};

}  // namespace weft::testing
