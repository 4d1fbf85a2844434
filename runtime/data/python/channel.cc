#include "runtime/data/python/channel.h"

#include <sys/socket.h>

#include <cerrno>

namespace weft::runtime::python {
namespace {

struct Header {
  Kind kind;
  uint64_t size;
};

// Repeats `move`, which is given the number of bytes moved so far, until all have moved or the socket has closed.
template <typename Move>
bool MoveAll(size_t size, Move move) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = move(done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

bool Write(int socket, const char* bytes, size_t size) {
  return MoveAll(size, [&](size_t done) { return send(socket, bytes + done, size - done, MSG_NOSIGNAL); });
}

bool Read(int socket, char* bytes, size_t size) {
  return MoveAll(size, [&](size_t done) { return recv(socket, bytes + done, size - done, MSG_WAITALL); });
}

}  // namespace

void Channel::Send(Kind kind, std::string_view payload) const {
  const Header header{kind, payload.size()};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes += payload;
  Write(socket_.get(), bytes.data(), bytes.size());
}

std::optional<Message> Channel::Receive() const {
  Header header{};
  if (!Read(socket_.get(), reinterpret_cast<char*>(&header), sizeof header)) return std::nullopt;
  Message message{header.kind, std::string(header.size, '\0')};
  if (!Read(socket_.get(), message.payload.data(), header.size)) return std::nullopt;
  return message;
}

void Channel::Close() const { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace weft::runtime::python
