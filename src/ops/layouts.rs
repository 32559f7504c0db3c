//! Copies of a frozen buffer in the layouts that products prefer.
//!
//! They form a list that only grows, so running tasks read it with no lock. It hangs off the
//! buffer's resource and goes with it. Threads that race to make one layout all do; one is kept.

use super::{
    compile::{Compiled, Panels},
    prepared::Prepared,
    tape::Slot,
};
use crate::{backends::HOST, data::Resource};
use hairspring_core::{
    Rect,
    backend::{Alone, Binding, Fault},
};
use std::{alloc, iter, sync::OnceLock};

/// The layouts that one frozen buffer has been given.
#[derive(Debug, Default)]
pub(crate) struct Layouts(OnceLock<Box<Layout>>);

#[derive(Debug)]
struct Layout {
    panels: Panels,
    binding: Binding,
    next: Layouts,
}

impl Layouts {
    #[inline]
    pub(super) fn find(&self, panels: &Panels) -> Option<Binding> {
        let mut all = iter::successors(self.0.get(), |layout| layout.next.0.get());
        all.find(|layout| layout.panels == *panels).map(|layout| layout.binding)
    }

    fn add(&self, mut new: Box<Layout>) {
        let mut link = self;
        while let Err(refused) = link.0.set(new) {
            match link.0.get() {
                Some(old) if old.panels != refused.panels => (link, new) = (&old.next, refused),
                _ => return,
            }
        }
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
        strides: [rows * width * size, width * size, size],
        rect: Rect::of_shape(panels.shape),
    };
    let layout = Box::new(Layout { panels: panels.clone(), binding, next: Layouts::default() });
    // SAFETY: these are the tape's two slots. The first never changes, and the second is ours.
    unsafe {
        Prepared::new(&compiled)?.run(&[frozen.binding(frozen.rect()), binding], &[], &Alone)
    }?;
    frozen.layouts.add(layout);
    Ok(())
}
