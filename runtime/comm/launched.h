#pragma once

// What the variables of a launcher, such as mpiexec or srun, say about this process.
namespace weft::runtime {

// Whether it may be one of several ranks. Otherwise MPI need not be started.
bool IsLaunchedWithOthers();

// Throws `SharedError` if the launcher started another number of tasks than MPI sees: each would train alone.
void CheckTaskCount(int ranks);

}  // namespace weft::runtime
