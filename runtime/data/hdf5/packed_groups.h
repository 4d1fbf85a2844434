#pragma once

#include "runtime/data/hdf5/listed_groups.h"
#include "runtime/data/hdf5/piece.h"

// Samples that are put together from the datasets of an HDF5 group.
namespace weft::runtime {

// Checks the pieces against the first sample, sets their sizes, and returns the sum of those.
int64_t MeasurePieces(const ListedGroups& groups, std::span<Piece> pieces);

// The pieces have been measured, and fill `dims`.
std::unique_ptr<Dataset> DatasetOfGroups(const ReaderSpec& spec, std::unique_ptr<const ListedGroups> groups,
                                         Packing packing, DataDims dims);

}  // namespace weft::runtime
