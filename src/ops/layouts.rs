//! Copies of a frozen buffer in the layouts that products prefer.
//!
//! They form a list that only grows, so running tasks read it with no lock. It hangs off the
//! buffer's resource and goes with it. Threads that race to make one layout all do; one is kept.

use super::{
    compile::{Compiled, Panels, Preferences},
    tape::Slot,
};
use crate::{
    backends::{HOST, prepare_on_host},
    chain::Chain,
    data::Resource,
};
use hairspring_core::backend::{Alone, Block, Fault};
use std::alloc;

/// The layouts that one frozen buffer has been given.
#[derive(Debug, Default)]
pub(crate) struct Layouts(Chain<Layout>);

#[derive(Debug)]
struct Layout {
    panels: Panels,
    block: Block,
}

impl Layout {
    #[inline]
    fn start(&self) -> *mut u8 {
        match self.block {
            Block::Host(bytes) => bytes.as_ptr().cast(),
            Block::Device(_) => unreachable!("the host allocated it"),
        }
    }
}

impl Layouts {
    /// The first element of a layout, if it has been made.
    #[inline]
    pub(super) fn find(&self, panels: &Panels) -> Option<*mut u8> {
        self.0.iter().find(|layout| layout.panels == *panels).map(Layout::start)
    }
}

impl Drop for Layout {
    fn drop(&mut self) {
        // SAFETY: `make` allocated the block, and a resource outlives its tasks.
        unsafe { HOST.free(self.block) };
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
        Compiled::new(&panels.tape(slot), Preferences::NONE).map_err(|_| Fault::OutOfMemory)?;
    let (size, [count, rows, width]) = (slot.precision.bytes(), panels.shape);
    let memory = alloc::Layout::from_size_align(count * rows * width * size, 64)
        .map_err(|_| Fault::OutOfMemory)?;
    let layout = Layout { block: HOST.alloc(memory)?, panels: panels.clone() };
    let starts = [frozen.elements::<u8>().as_ptr().cast(), layout.start()];
    // SAFETY: these are the tape's two slots. The first never changes, and the second is ours.
    unsafe { prepare_on_host(&compiled.routine())?.run(&|slot| starts[slot], &[], &Alone) }?;
    frozen.layouts.0.add(layout, &|other| other.panels == *panels);
    Ok(())
}
