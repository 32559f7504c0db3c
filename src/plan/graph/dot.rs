//! Graphs in the language of Graphviz.

use super::{Graph, Kind, Memory, Node};
use crate::{engine::Bytes, plan::Id};
use hairspring_cpu::trace::{Document, Form};
use std::{
    fmt::{self, Display, Write},
    io,
    path::Path,
    process,
    sync::atomic::{AtomicUsize, Ordering},
};

static FORM: Form = Form {
    what: "graph",
    variable: "HAIRSPRING_GRAPH",
    opening: "digraph hairspring {\nnode [shape=box, style=filled, fontname=Helvetica]\n",
    separator: "",
    closing: "}\n",
    // Some 7,000 nodes, which is more than `dot` lays out in good time.
    most_mebibytes: 1,
};

/// A name is cut short after this many characters, since `dot` refuses very long strings.
const MAX_NAME: usize = 500;

impl Graph {
    /// It as a file for Graphviz.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::builder().keep_graph(true).build()?.queue();
    /// let count = q.object(0);
    /// q.named("first").task(count.write(), |count| *count += 1)?;
    /// q.named("second").task(count.write(), |count| *count += 1)?;
    /// assert!(q.graph()?.to_dot().contains("n0 -> n1"));
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    pub fn to_dot(&self) -> String {
        let nodes = self.nodes.iter().enumerate().filter(|(_, node)| node.is_drawn());
        let nodes: String =
            nodes.map(|(at, node)| statements("n", at, node, &node.after).to_string()).collect();
        [FORM.opening, &nodes, FORM.closing].concat()
    }
}

/// A file that a runtime draws its queues in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drawing {
    file: &'static Document,
    rank: Option<usize>,
}

impl Drawing {
    /// The file for graphs at `path`, or else the one that the environment names, if any.
    pub(crate) fn open(path: Option<&Path>) -> io::Result<Option<&'static Document>> {
        Document::open(&FORM, path)
    }

    pub(crate) fn new(file: &'static Document, rank: Option<usize>) -> Self {
        Self { file, rank }
    }

    #[inline]
    pub(crate) fn has_room(self) -> bool {
        self.file.is_open()
    }

    pub(super) fn sheet(self) -> Option<Sheet> {
        static QUEUES: AtomicUsize = AtomicUsize::new(0);
        // Relaxed: only uniqueness matters.
        let queue = QUEUES.fetch_add(1, Ordering::Relaxed);
        let (prefix, title) = match self.rank {
            Some(rank) => (format!("r{rank}q{queue}n"), format!("rank {rank}, queue {queue}")),
            None if self.file.is_joined() => {
                let id = process::id();
                (format!("p{id}q{queue}n"), format!("process {id}, queue {queue}"))
            }
            None => (format!("q{queue}n"), format!("queue {queue}")),
        };
        self.has_room().then_some(Sheet { file: self.file, prefix, title })
    }
}

/// One queue's part of a drawing.
pub(super) struct Sheet {
    file: &'static Document,
    /// That of the names of its nodes.
    prefix: String,
    title: String,
}

impl Sheet {
    /// Writes a node at once, so that nothing is left to do when the process ends. Says whether there
    /// is room for more.
    pub(super) fn draw(&self, id: Id, node: &Node, after: &[Id]) -> bool {
        let Self { file, prefix, title } = self;
        if node.is_drawn() {
            let statements = statements(prefix, id, node, after);
            file.append(
                format!("subgraph cluster_{prefix} {{ label=\"{title}\"; {statements}}}\n")
                    .as_bytes(),
            );
        }
        file.is_open()
    }
}

impl Node {
    /// Nothing waits for the end of a value, and it says nothing of the program.
    fn is_drawn(&self) -> bool {
        self.kind != Kind::Destroy
    }

    /// What it does, in words, and its colour.
    fn describe(&self) -> (String, &'static str) {
        let place =
            |memory: Memory| memory.device().map_or("the host".into(), |it| format!("device {it}"));
        let (here, bytes) = (place(self.memory), Bytes(self.bytes as u64));
        match self.kind {
            Kind::HostTask => ("on the CPU".into(), "white"),
            Kind::Fence => ("read by the program".into(), "white"),
            Kind::Kernel => (format!("on {here}"), "palegreen"),
            Kind::Replay => (format!("replay on {here}"), "palegreen"),
            Kind::Reduce => (format!("reduce on {here}"), "white"),
            Kind::Copy { from } => {
                (format!("copy {bytes} from {} to {here}", place(from)), "moccasin")
            }
            Kind::Send { to } => (format!("send {bytes} to rank {to}"), "lightblue"),
            Kind::Receive { from } => (format!("receive {bytes} from rank {from}"), "lightblue"),
            Kind::Allocate => (format!("allocate {bytes} on {here}"), "gray90"),
            Kind::Zero => (format!("zero on {here}"), "gray90"),
            Kind::Free | Kind::Destroy => (format!("free on {here}"), "gray90"),
        }
    }
}

/// A line with a node and the edges to it.
fn statements<N: Display>(prefix: &str, number: N, node: &Node, after: &[N]) -> impl Display {
    fmt::from_fn(move |f| {
        let (task, (what, colour)) = (text(&node.task), node.describe());
        write!(f, "{prefix}{number} [label=\"{task}\\n{what}\", fillcolor={colour}];")?;
        after.iter().try_for_each(|other| write!(f, " {prefix}{other} -> {prefix}{number};"))?;
        writeln!(f)
    })
}

/// Text within the quotes of a label. Graphviz acts on backslashes and on entities there, and passes
/// control characters on to formats that forbid them.
fn text(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        let mut characters = text.chars();
        characters.by_ref().take(MAX_NAME).try_for_each(|character| match character {
            '"' | '\\' => write!(f, "\\{character}"),
            '&' => f.write_str("&amp;"),
            '\n' => f.write_str("\\n"),
            '\0'..' ' | '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => {
                write!(f, "\\{}", character.escape_default())
            }
            _ => f.write_char(character),
        })?;
        characters.next().map_or(Ok(()), |_| f.write_char('…'))
    })
}
