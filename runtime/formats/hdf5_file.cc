#include "runtime/formats/hdf5_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/spelling.h"
#include "runtime/formats/data_file.h"

namespace weft::runtime {
namespace {

struct LinkNames {
  size_t most = SIZE_MAX;
  std::vector<std::string> names{};

  // Any result but 0 ends the library's iteration.
  static herr_t Add(hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* self) {
    LinkNames& links = *static_cast<LinkNames*>(self);
    links.names.emplace_back(name);
    return links.names.size() < links.most ? 0 : 1;
  }
};

}  // namespace

// The library refuses a file that it cannot lock, but parallel and network file systems often have no locks.
hid_t OpenHdf5File(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool has_locks = descriptor < 0 || flock(descriptor, LOCK_SH | LOCK_NB) == 0 || errno == EWOULDBLOCK;
  if (descriptor >= 0) close(descriptor);
  const Hdf5Id access(H5Pcreate(H5P_FILE_ACCESS));
  if (!has_locks) H5Pset_file_locking(access, /*use_file_locking=*/false, /*ignore_when_disabled=*/true);
  return H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
}

Hdf5File::Hdf5File(std::string path, const SourcePosition& named_at)
    : path_(std::move(path)), id_(OpenHdf5File(path_)) {
  if (id_ < 0) throw DataFile(path_, named_at).Fault("is no HDF5 file, is cut short, or is being written");
}

std::vector<std::string> Hdf5File::Members(const std::string& group) const {
  const Hdf5Id opened(H5Gopen2(id_, ("/" + group).c_str(), H5P_DEFAULT));
  if (opened < 0) return {};
  unsigned order = 0;
  H5Pget_link_creation_order(Hdf5Id(H5Gget_create_plist(opened)), &order);
  LinkNames links;
  H5Literate(opened, order != 0 ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME, H5_ITER_INC, nullptr, LinkNames::Add, &links);
  return std::move(links.names);
}

std::string Hdf5File::SuggestKey(const std::string& key) const {
  // A file may hold millions of names, so look only below the part of the path that exists.
  constexpr size_t kMostCompared = 1000;
  size_t known = 0;
  for (size_t slash = 0; (slash = key.find('/', known)) != std::string::npos && Has(key.substr(0, slash + 1));)
    known = slash + 1;
  LinkNames links = {kMostCompared};
  H5Lvisit_by_name(id_, ("/" + key.substr(0, known)).c_str(), H5_INDEX_NAME, H5_ITER_INC, LinkNames::Add, &links,
                   H5P_DEFAULT);
  return SuggestName(key.substr(known), links.names);
}

}  // namespace weft::runtime
