//! What Hairspring's GPU backends share.

mod adapter;
mod watcher;

pub use adapter::{Adapter, OpenError};
pub use watcher::Watcher;
