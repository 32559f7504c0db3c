//! Work stealing with no locks and no allocator.
