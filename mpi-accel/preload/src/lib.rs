//! The C library's socket calls, translated for `mpi_accel`.
