//! `--sanitize` runs a kernel as a GPU's teams and threads, and finds their races.

mod programs;
mod random_loops;
mod sampling;
