"""The parts of an experiment. `lbann` itself has all their names."""
