//! Asking the kernel where pages are.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nearside_numa::{Binding, Homes, Node, Topology, node_of_address, pin_to_node};

/// The nodes that a thread can run on.
pub fn nodes_with_cpus() -> impl Iterator<Item = &'static Node> {
    let nodes = Topology::current().nodes().iter();
    nodes.filter(|node| !node.cpus().is_empty())
}

/// Waits for the other tests, since pages are counted for the whole process. Then it keeps the
/// thread on one node, so that first touch alone would put everything there.
pub fn begin() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // Huge pages would round the counts by more than they are allowed to differ.
    // SAFETY: this call takes no pointer, and changes no memory's contents.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize) };
    pin_to_node(nodes_with_cpus().next().unwrap().id()).unwrap();
    turn
}

pub fn node_of<T: ?Sized>(address: *const T) -> u32 {
    let node = node_of_address(address).unwrap();
    node.expect("the page is in memory")
}

/// An amount for each node.
#[derive(Default)]
pub struct Tally(BTreeMap<u32, f64>);

impl Tally {
    /// Counts the addresses on each node.
    pub fn of<T>(addresses: impl IntoIterator<Item = *const T>) -> Self {
        let mut tally = Self::default();
        for address in addresses {
            tally.add(node_of(address), 1.0);
        }
        tally
    }

    fn add(&mut self, node: u32, amount: f64) {
        *self.0.entry(node).or_default() += amount;
    }

    fn total(&self) -> f64 {
        self.0.values().sum()
    }

    /// Checks that 99% is on the only one of `nodes`, or that each is within a fifth of an equal
    /// share: 20% to 30% for four.
    #[track_caller]
    pub fn assert_on(&self, what: &str, nodes: impl IntoIterator<Item = u32>) {
        self.assert_within(1.0, what, nodes);
    }

    /// `stray` is the percentage that may miss a single node.
    #[track_caller]
    fn assert_within(&self, stray: f64, what: &str, nodes: impl IntoIterator<Item = u32>) {
        let nodes: Vec<u32> = nodes.into_iter().collect();
        let share = |node: &u32| self.0.get(node).unwrap_or(&0.0) / self.total();
        let percents: Vec<f64> = nodes.iter().map(|node| 100.0 * share(node)).collect();
        println!("{what} on {nodes:?}: {percents:.1?}%");
        let fair = 100.0 / nodes.len() as f64;
        let slack = if nodes.len() == 1 { stray } else { fair / 5.0 };
        assert!(percents.iter().all(|it| (it - fair).abs() <= slack));
    }
}

/// The bytes on each node of the mappings that have a policy. On one node none has, and nothing
/// tells ours from the global allocator's.
fn placed_bytes() -> Option<Tally> {
    if Homes::default().binding() == Binding::NotNeeded {
        return None;
    }
    nearside_rcu::flush().unwrap();
    let maps = std::fs::read_to_string("/proc/self/numa_maps").unwrap();
    let has_policy = |line: &&str| line.contains(" prefer:") || line.contains(" interleave:");
    let mut tally = Tally::default();
    for line in maps.lines().filter(has_policy) {
        let fields = line.split(' ').filter_map(|field| field.split_once('='));
        let page = fields.clone().find(|field| field.0 == "kernelpagesize_kB");
        for (name, pages) in fields {
            if let Some(Ok(node)) = name.strip_prefix('N').map(str::parse) {
                let number = |text: &str| text.parse::<f64>().unwrap();
                tally.add(node, number(pages) * number(page.unwrap().1) * 1024.0);
            }
        }
    }
    Some(tally)
}

/// The memory that is placed from one moment on. It reaches what lends no address, such as tables.
pub struct Growth {
    before: Option<Tally>,
    /// The percentage that may miss a single node.
    pub stray: f64,
}

impl Growth {
    pub fn start() -> Self {
        Self {
            before: placed_bytes(),
            stray: 1.0,
        }
    }

    /// Checks that about `bytes` or more have been placed, and where, as [`Tally::assert_on`] does.
    #[track_caller]
    pub fn assert_on(self, what: &str, bytes: usize, nodes: impl IntoIterator<Item = u32>) {
        let (Some(before), Some(mut grown)) = (self.before, placed_bytes()) else {
            return assert!(Homes::default().nodes().eq(nodes));
        };
        for (node, bytes) in before.0 {
            grown.add(node, -bytes);
        }
        let placed = grown.total();
        assert!(placed >= 0.9 * bytes as f64, "{placed} of {bytes} bytes");
        grown.assert_within(self.stray, what, nodes);
    }
}
