"""TensorFlow's graphs, checkpoints and SavedModels, as Python sees them. The engine reads and writes the files."""
