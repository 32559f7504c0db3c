//! The data that tasks work on. Handles are inert: only a task or a queue reaches what they hold.

mod buffer;
mod handle;
mod mark_list;
mod marks;
mod object;
mod resource;
mod uses;
mod view;

pub use buffer::{Buffer, Element, Frozen, Part, Shape};
pub use object::Object;
pub use view::{View, ViewMut};

pub(crate) use handle::Handle;
pub(crate) use marks::Locking;
pub(crate) use resource::{Owner, Resource, ResourceRef};
pub(crate) use uses::{ForWindow, Mistake, Permit, Use, Uses};
