//! The ways in which an ordering is weakened.

use std::fmt;

/// A memory ordering that is not relaxed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

impl Ordering {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Acquire, Self::Release, Self::AcqRel, Self::SeqCst]
            .into_iter()
            .find(|ordering| format!("{ordering:?}") == name)
    }
}

/// What an ordering is given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Load,
    Store,
    /// A read-modify-write, or the success of an exchange.
    Update,
    /// The second ordering of an exchange.
    Failure,
    Fence,
}

impl Role {
    /// What is left of `SeqCst` without the total order. A fence is removed instead.
    pub fn below_seq_cst(self) -> &'static str {
        match self {
            Self::Load | Self::Failure => "Acquire",
            Self::Store => "Release",
            Self::Update | Self::Fence => "AcqRel",
        }
    }
}

/// What a mutant takes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Acquire,
    Release,
    SeqCst,
    Fence,
}

impl Loss {
    /// Every smallest step down from `ordering`.
    pub fn all(role: Role, ordering: Ordering) -> &'static [Self] {
        match ordering {
            _ if role == Role::Fence => &[Self::Fence],
            Ordering::Acquire => &[Self::Acquire],
            Ordering::Release => &[Self::Release],
            Ordering::AcqRel => &[Self::Acquire, Self::Release],
            Ordering::SeqCst => &[Self::SeqCst],
        }
    }
}

/// One ordering, weakened in one way.
#[derive(Clone, Debug)]
pub struct Mutant {
    /// The name of its ordering in the instrumented program.
    pub site: String,
    /// From the workspace's root.
    pub file: String,
    pub line: usize,
    /// The method or function that is called.
    pub call: String,
    pub role: Role,
    pub ordering: Ordering,
    pub loss: Loss,
    pub excuse: Option<Excuse>,
}

/// The comment that says why no model catches a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    /// Models run the code, and pass without the ordering.
    Uncaught,
    /// Loom does not run the code.
    Unmodelled,
}

impl Mutant {
    /// What switches it on in the instrumented program.
    pub fn id(&self) -> String {
        format!("{}{:?}", self.site, self.loss)
    }

    /// What an `UNCAUGHT` comment calls it.
    pub fn label(&self) -> String {
        match (self.role, self.loss) {
            (Role::Fence, _) => "fence".into(),
            (Role::Failure, _) => "failure".into(),
            (_, loss) => format!("{loss:?}"),
        }
    }
}

impl fmt::Display for Mutant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { call, ordering, .. } = self;
        write!(f, "{}:{} ", self.file, self.line)?;
        let weaker = match (ordering, self.loss) {
            (_, Loss::Fence) => return write!(f, "{call}({ordering:?}) removed"),
            (_, Loss::SeqCst) => self.role.below_seq_cst(),
            (Ordering::AcqRel, Loss::Acquire) => "Release",
            (Ordering::AcqRel, Loss::Release) => "Acquire",
            _ => "Relaxed",
        };
        let case = match self.role {
            Role::Failure => " on failure",
            _ => "",
        };
        write!(f, "{call}{case} {ordering:?} -> {weaker}")
    }
}
