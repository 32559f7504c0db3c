//! Copies of a frozen buffer in the layouts that products prefer.
//!
//! They form a list that only grows, so running tasks read it with no lock. It hangs off the
//! buffer's resource and goes with it. Threads that race to make one layout all do; one is kept.

use super::{
    compile::{Compiled, Panels},
    prepared::Prepared,
    tape::Slot,
};
use crate::{backends::HOST, chain::Chain, data::Resource};
use hairspring_core::{
    Rect,
    backend::{Alone, Binding, Fault},
};
use std::alloc;

/// The layouts that one frozen buffer has been given.
#[derive(Debug, Default)]
pub(crate) struct Layouts(Chain<Layout>);

#[derive(Debug)]
struct Layout {
    panels: Panels,
    binding: Binding,
}

impl Layouts {
    #[inline]
    pub(super) fn find(&self, panels: &Panels) -> Option<Binding> {
        self.0.iter().find(|layout| layout.panels == *panels).map(|layout| layout.binding)
    }
}

impl Drop for Layout {
    fn drop(&mut self) {
        // SAFETY: `make` allocated the block, and a resource outlives its tasks.
        unsafe { HOST.free(self.binding.block) };
    }
}

/// Gives a frozen buffer a layout.
///
/// # Safety
///
/// `slot` describes all of `frozen`, which is frozen, and `panels` was found for that slot.
#[cold]
pub(super) unsafe fn make(frozen: &Resource, slot: Slot, panels: &Panels) -> Result<(), Fault> {
    let compiled =
        Compiled::new(&panels.tape(slot), &|_, _| None).map_err(|_| Fault::OutOfMemory)?;
    let (size, [count, rows, width]) = (slot.precision.bytes(), panels.shape);
    let memory = alloc::Layout::from_size_align(count * rows * width * size, 64)
        .map_err(|_| Fault::OutOfMemory)?;
    let binding = Binding {
        block: HOST.alloc(memory)?,
        origin: [0; 3],
        strides: Binding::dense_strides(panels.shape, size),
        rect: Rect::of_shape(panels.shape),
    };
    let layout = Layout { panels: panels.clone(), binding };
    // SAFETY: these are the tape's two slots. The first never changes, and the second is ours.
    unsafe {
        Prepared::new(&compiled)?.run(&[frozen.binding(frozen.rect()), binding], &[], &Alone)
    }?;
    frozen.layouts.0.add(layout, &|other| other.panels == *panels);
    Ok(())
}
