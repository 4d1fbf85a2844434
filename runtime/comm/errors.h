#pragma once

#include <exception>
#include <string>

#include "weft/error.h"

// Errors as they pass between ranks, and on to the user.
namespace weft::runtime {

// An error that every rank throws at the same point, so that none is left waiting.
class SharedError : public Error {
 public:
  explicit SharedError(const Error& error) : Error(error) {}
};

// An error that the ranks of one trainer throw together, and that the other trainers know nothing of.
class TrainerError : public Error {
 public:
  TrainerError(const Error& error, bool is_first_rank) : Error(error), is_first_rank_(is_first_rank) {}
  bool is_first_rank() const { return is_first_rank_; }

 private:
  bool is_first_rank_;
};

// Converts any exception to an error for the user.
Error AsError(const std::exception& exception);
// The same error at another position, with `preface` before its message.
Error Retold(const Error& error, const SourcePosition& position, const std::string& preface = "");

// Encodes an error to send to another rank. The text is never empty.
std::string SerializeError(const Error& error);
Error DeserializeError(const std::string& text);

}  // namespace weft::runtime
