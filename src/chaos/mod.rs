//! Experiments that inject faults, and their scores.
