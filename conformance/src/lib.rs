//! Checks a Hairspring backend, and simulates one.
