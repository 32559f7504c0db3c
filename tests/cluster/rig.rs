//! Runs a test on every rank of a cluster.

use hairspring::{
    Runtime,
    cluster::{Cluster, Network, Transport},
};
use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    thread,
};

/// Runs `test` as this process's rank if `mpirun` has started it, and else on 2, 3 and 4 threads.
pub fn on_ranks(test: impl Fn(&Cluster) + Sync) {
    let world = Runtime::builder().workers(0).build().unwrap().cluster().clone();
    if world.ranks() > 1 {
        return test(&world);
    }
    for ranks in 2..=4 {
        let (switchboard, test) = (Arc::default(), &test);
        thread::scope(|threads| {
            for rank in 0..ranks {
                let wires = Wires { rank, ranks, made: 0.into(), all: Arc::clone(&switchboard) };
                threads.spawn(move || test(&Cluster::new(rank, ranks, wires).unwrap()));
            }
        });
    }
}

/// Fails unless every rank has the same value.
pub fn assert_agreed(cluster: &Cluster, value: impl Hash) {
    let mut q = Runtime::builder().workers(0).cluster(cluster.clone()).build().unwrap().queue();
    let (hashes, mut hasher) = (q.buffer::<u64, 1>(cluster.ranks()).unwrap(), DefaultHasher::new());
    value.hash(&mut hasher);
    let hash = hasher.finish();
    for rank in 0..cluster.ranks() {
        let own = hashes.at(rank..rank + 1).overwrite();
        q.on_rank(rank).unwrap().task(own, move |mut own| own[rank] = hash).unwrap();
    }
    assert_eq!(q.read(&hashes).unwrap(), vec![hash; cluster.ranks()], "the ranks disagree");
}

type Letter = (usize, Vec<u8>);
type Mailbox = (Sender<Letter>, Option<Receiver<Letter>>);

/// Channels between threads.
struct Wires {
    rank: usize,
    ranks: usize,
    made: AtomicUsize,
    /// By queue and rank.
    all: Arc<Mutex<HashMap<[usize; 2], Mailbox>>>,
}

impl Network for Wires {
    fn connect(&self) -> Result<Box<dyn Transport>, String> {
        let (queue, mut all) =
            (self.made.fetch_add(1, Ordering::Relaxed), self.all.lock().unwrap());
        let new = || {
            let (sender, receiver) = mpsc::channel();
            (sender, Some(receiver))
        };
        let peers =
            (0..self.ranks).map(|rank| all.entry([queue, rank]).or_insert_with(new).0.clone());
        let peers = peers.collect();
        let inbox = all.get_mut(&[queue, self.rank]).and_then(|own| own.1.take()).unwrap();
        Ok(Box::new(Wire { rank: self.rank, peers, inbox, sent: Vec::new() }))
    }
}

struct Wire {
    rank: usize,
    peers: Vec<Sender<Letter>>,
    inbox: Receiver<Letter>,
    sent: Vec<Vec<u8>>,
}

impl Transport for Wire {
    fn send(&mut self, to: usize, message: Vec<u8>) {
        assert!(message.len() <= 2 << 20, "a message of {} bytes", message.len());
        // After a breach, that rank may have gone.
        _ = self.peers[to].send((self.rank, message.clone()));
        self.sent.push(message);
    }

    fn take_sent(&mut self) -> Option<Vec<u8>> {
        self.sent.pop()
    }

    fn receive(&mut self, message: &mut Vec<u8>) -> Option<usize> {
        let from;
        (from, *message) = self.inbox.try_recv().inspect_err(|_| thread::yield_now()).ok()?;
        Some(from)
    }

    fn close(self: Box<Self>) {
        assert!(self.inbox.try_recv().is_err(), "a message was never received");
    }
}
