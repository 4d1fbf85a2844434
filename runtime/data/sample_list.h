#pragma once

#include <absl/functional/function_ref.h>

#include "runtime/data/reader.h"
#include "runtime/data/text_lines.h"

namespace weft::runtime {

// LBANN's text format that names the files of a data set, and the samples in each. See docs/sample-lists.md.
class SampleList {
 public:
  enum class Form {
    kFilePerSample,
    kInclusion,  // A file's line has the ids of the samples to use.
    kExclusion,  // It has those of the others.
  };

  struct File {
    std::string_view name, ids;
    int line = 0;
    int64_t used = 1, unused = 0;
    int64_t first_sample = 0;  // The index, in the whole list, of the first that it uses.
    size_t first_run = 0, end_run = 0;
  };

  // Reads the reader's list, and opens none of the files that it names. Throws `Error` unless it has a sample.
  explicit SampleList(const ReaderSpec& spec);

  Form form() const { return form_; }
  int64_t size() const { return files_.back().first_sample + files_.back().used; }
  const std::vector<File>& files() const { return files_; }
  // The index in `files` of the one that holds a sample.
  size_t FileOf(int64_t sample) const;
  std::string PathOf(const File& file) const;
  SourcePosition PositionOf(const File& file) const { return {lines_.path(), file.line}; }

  // An id of the file's line, counted with its ranges written out.
  std::string IdAt(const File& file, int64_t place) const;
  // Visits the ids of a line without writing ranges out: `count` of them follow each other from `first` on.
  void VisitIds(const File& file, absl::FunctionRef<void(std::string_view first, int64_t count)> visit) const;

  // Empty if the list names none.
  const std::string& label_path() const { return label_path_; }
  const SourcePosition& label_position() const { return label_position_; }
  // For readers that take no labels from such a file.
  void NoteUnusedLabels(const ReaderSpec& spec) const;

  // Leaves out the header, so that it stays the same when the data moves to another folder.
  const FileSum& sum() const { return sum_; }

 private:
  // One id, or a range.
  struct Run {
    size_t offset;  // Of its first id in `File::ids`.
    int64_t end;    // The number of ids on the line, up to and with this run.
  };

  void ReadHeaderLine(const char* content);
  int64_t TakeCount(std::string_view& words, const char* meaning) const;
  void ReadFileLine(bool counts_unused);
  void ReadIds(File& file);
  std::string_view FirstIdOf(const File& file, size_t run) const;
  int64_t IdsBefore(const File& file, size_t run) const { return run == file.first_run ? 0 : runs_[run - 1].end; }

  TextLines lines_;
  Form form_ = Form::kInclusion;
  std::string folder_, label_path_;
  SourcePosition label_position_;
  std::vector<File> files_;
  std::vector<Run> runs_;
  FileSum sum_;
};

}  // namespace weft::runtime
