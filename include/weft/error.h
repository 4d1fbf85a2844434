#pragma once

#include <exception>
#include <source_location>
#include <string>
#include <vector>

namespace weft {

/// A line of an experiment file, or of the C++ program that built the experiment.
struct SourcePosition {
  std::string file{};
  int line = 0;  ///< From 1; 0 where only the file is known.

  static SourcePosition Of(const std::source_location& at) { return {at.file_name(), static_cast<int>(at.line())}; }

  /// "file:line", "file", or "" where nothing is known.
  std::string ToString() const;
};

/// A mistake in the user's model, files or settings. `what()` gives the position, the cause, any notes and a way out.
class Error : public std::exception {
 public:
  Error(SourcePosition position, std::string message);

  /// Adds a related fact, such as where a clashing value came from.
  Error Note(const SourcePosition& position, const std::string& note) &&;
  /// Adds a way out. An empty hint adds nothing.
  Error Hint(const std::string& hint) &&;

  const SourcePosition& position() const { return position_; }
  const std::string& message() const { return message_; }
  /// The notes and hints, each as it is printed below the message.
  const std::vector<std::string>& details() const { return details_; }
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  void AddDetail(std::string detail);

  SourcePosition position_;
  std::string message_;
  std::vector<std::string> details_;
  std::string text_;
};

}  // namespace weft
