//! What Hairspring's GPU backends share.

mod adapter;
pub mod segments;
mod stamps;
mod watcher;

pub use adapter::{Adapter, OpenError};
pub use stamps::Stamps;
pub use watcher::Watcher;
