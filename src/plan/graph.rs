//! The planned instructions, written down to be asked about.

mod dot;
mod scribe;

pub(crate) use dot::Drawing;
pub(super) use scribe::Scribe;

use hairspring_core::Rect;

/// Where data can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// In the host's memory.
    Host,
    /// In that of the runtime's device with this index.
    Device(u8),
}

impl Memory {
    #[inline]
    pub(crate) fn of(device: usize) -> Self {
        Self::Device(device as u8)
    }

    pub(super) fn with_index(index: usize) -> Self {
        index.checked_sub(1).map_or(Self::Host, Self::of)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.device().map_or(0, |device| device + 1)
    }

    #[inline]
    pub(crate) fn device(self) -> Option<usize> {
        match self {
            Self::Host => None,
            Self::Device(device) => Some(device.into()),
        }
    }
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Takes memory for a box.
    Allocate,
    /// Gives back memory that a box has outgrown.
    Free,
    /// Copies a box.
    Copy {
        /// What is read. The node's own memory is written.
        from: Memory,
    },
    /// Clears a box of what the memory held before.
    Zero,
    /// Runs a piece of a kernel, or a block of ops.
    Kernel,
    /// Runs recorded kernels.
    Replay,
    /// Combines the results that the pieces of a kernel have accumulated.
    Reduce,
    /// Runs a closure, a kernel or a block of ops on the CPU.
    HostTask,
    /// Uses data for the program itself, as a read or a fence does.
    Fence,
    /// Sends a box to another rank.
    Send {
        /// That rank.
        to: usize,
    },
    /// Receives a box from another rank, or its part of a reduction.
    Receive {
        /// That rank.
        from: usize,
    },
    /// Frees what the program has dropped.
    Destroy,
}

/// One instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// What it does.
    pub kind: Kind,
    /// The task that it is for, as errors name it.
    pub task: String,
    /// Where it runs, or writes.
    pub memory: Memory,
    /// Its box, a host task's first, or a kernel's indices, with axes of length one in front.
    pub rect: Rect,
    /// The bytes that it allocates, copies, sends or receives.
    pub bytes: usize,
    /// The earlier nodes that it waits for, by their places in the graph.
    pub after: Vec<usize>,
}

/// A queue's tasks, and all that it has planned for them, from [`Queue::graph`](crate::Queue::graph).
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    /// The instructions, in the order that they were planned.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Whether the node at `later` waits, directly or not, for the one at `earlier`.
    pub fn waits_for(&self, later: usize, earlier: usize) -> bool {
        let mut is_awaited = vec![false; later + 1];
        is_awaited[later] = true;
        for place in (earlier..=later).rev() {
            if is_awaited[place] {
                self.nodes[place].after.iter().for_each(|&other| is_awaited[other] = true);
            }
        }
        earlier < later && is_awaited[earlier]
    }
}
