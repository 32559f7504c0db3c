//! What Hairspring's GPU backends share.

mod adapter;
pub mod segments;
mod watcher;

pub use adapter::{Adapter, OpenError};
pub use watcher::Watcher;
