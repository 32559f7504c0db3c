//! A pool of threads.
