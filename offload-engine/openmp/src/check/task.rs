//! The program's tasks, and which of them a wait is certain to have waited for.

/// A task that has dependences, or that runs a directive with `nowait`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Task {
    /// Tasks are numbered in the order of their creation.
    pub(super) id: u32,
    pub(super) parent: u32,
    /// How many parallel regions enclose it.
    pub(super) level: u8,
}

/// A construct in which a thread has waited for tasks.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    /// A `taskwait` in the task with this id.
    Taskwait(u32),
    /// The end of a `taskgroup`, at whose start this was the latest id.
    Taskgroup(u32),
    /// A barrier within a parallel region at this level, or outside all of them at level zero.
    Barrier(u8),
    /// The end of a parallel region at this level.
    Join(u8),
}

impl Wait {
    /// Whether it has waited for `task`, which has ended. Another thread's task may be counted too, which
    /// can hide a race but cannot invent one.
    pub(super) fn covers(self, task: &Task) -> bool {
        match self {
            Self::Taskwait(id) => task.parent == id,
            Self::Taskgroup(latest) => task.id > latest,
            Self::Barrier(level) | Self::Join(level) => task.level >= level,
        }
    }
}
