// The C++ side of session_step.py. For each line of input, it prints the seconds that a round of steps takes.
//
// Usage: bench_session_step EXPERIMENT BATCH_SIZE FEATURES STEPS

#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "weft/session.h"

int main(int argc, char** argv) try {
  if (argc != 5) return std::cerr << "bench/session_step.py runs this program\n", 2;
  const int64_t batch_size = std::stoi(argv[2]), features = std::stoi(argv[3]), steps = std::stoi(argv[4]);
  weft::Session session(weft::Experiment::Load(argv[1]), {.samples = {{features}}, .responses = {{1}}},
                        {.device = weft::Device::kCpu, .threads = 1});
  const std::vector<float> samples(batch_size * features, 0.5), responses(batch_size, 1);
  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t step = 0; step < steps; ++step)
      session.Step(weft::Mode::kTraining, {.size = batch_size, .samples = samples, .responses = responses});
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
