//! Outside formats, read into observations.
