//! Threads for kernels, and what a kernel is given to work with.

use std::num::NonZeroUsize;
use std::ops::Range;

use parking_lot::Mutex;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::matrix::{Dense, Pool, Reservation, Shape};
use crate::ops::{Cancel, ComputeError};

/// Work below this cost, where an addition is 1, ends before sleeping threads would wake.
const MIN_SHARED_WORK: usize = 1 << 19;
/// The cells that one task of a simple loop covers.
pub(super) const TASK_CELLS: usize = 1 << 17;
const MAX_IDLE_THREAD_POOLS: usize = 4;

/// Threads that start when first needed.
///
/// Each job in progress has a thread pool of its own. The operating system then shares the cores
/// among jobs, where one pool's queue would make a short job wait for a long one.
#[derive(Debug)]
pub struct Threads {
    count: Option<NonZeroUsize>,
    idle: Mutex<Vec<ThreadPool>>,
}

impl Threads {
    /// Thread pools of `count` threads, by default one for each core.
    pub fn new(count: Option<NonZeroUsize>) -> Self {
        Self {
            count,
            idle: Mutex::default(),
        }
    }

    /// Runs `work` so that rayon's parallel iterators inside it use these threads.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let idle = self.idle.lock().pop();
        let start = || {
            let builder =
                ThreadPoolBuilder::new().num_threads(self.count.map_or(0, NonZeroUsize::get));
            builder
                .thread_name(|index| format!("fedmat-cpu-{index}"))
                .build()
                .ok()
        };
        let Some(thread_pool) = idle.or_else(start) else {
            return work();
        };
        let result = thread_pool.install(work);
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_THREAD_POOLS {
            idle.push(thread_pool);
        }
        result
    }

    /// Runs `work`, on several threads if its `cost` justifies them.
    pub fn run<T: Send>(
        &self,
        cost: usize,
        pool: &Pool,
        cancel: &Cancel,
        work: impl FnOnce(Context) -> T + Send,
    ) -> T {
        let context = Context {
            pool,
            cancel,
            parallel: cost >= MIN_SHARED_WORK,
        };
        if context.parallel {
            self.install(|| work(context))
        } else {
            work(context)
        }
    }
}

/// What a kernel works with.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// Where results are allocated.
    pub pool: &'a Pool,
    /// Checked between tasks.
    pub cancel: &'a Cancel,
    /// Whether the kernel may use rayon.
    pub parallel: bool,
}

impl Context<'_> {
    /// The number of tasks that can run at once.
    pub fn threads(self) -> usize {
        if self.parallel {
            rayon::current_num_threads()
        } else {
            1
        }
    }

    /// Reserves working memory for as many numbers as the product of `factors`.
    pub fn reserve<const N: usize>(self, factors: [usize; N]) -> Result<Reservation, ComputeError> {
        Ok(self.pool.reserve(
            factors
                .into_iter()
                .fold(size_of::<f64>(), usize::saturating_mul),
        )?)
    }

    /// The most partial results that exist at once, where `tasks` merge in a binary tree: each
    /// thread holds one for each level.
    pub fn partials(self, tasks: usize) -> usize {
        tasks.min(self.threads() * (tasks.max(1).ilog2() as usize + 2))
    }

    /// Runs both, side by side if threads are in use.
    pub fn join<A: Send, B: Send>(
        self,
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if self.parallel {
            rayon::join(a, b)
        } else {
            (a(), b())
        }
    }

    /// Runs `task` on each item, and returns the results in the items' order.
    pub fn map<T: Send, R: Send>(
        self,
        items: Vec<T>,
        task: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>, ComputeError> {
        let task = |item| self.cancel.check().map(|()| task(item));
        if self.parallel {
            items.into_par_iter().map(task).collect()
        } else {
            items.into_iter().map(task).collect()
        }
    }

    /// Halves `rows` until they are at most `task_rows`, so that partial results merge in a fixed tree.
    pub fn fold_rows<T: Send>(
        self,
        rows: Range<usize>,
        task_rows: usize,
        task: &(impl Fn(Range<usize>) -> Result<T, ComputeError> + Sync),
        merge: &(impl Fn(&mut T, T) -> Result<(), ComputeError> + Sync),
    ) -> Result<T, ComputeError> {
        self.cancel.check()?;
        if rows.len() <= task_rows {
            return task(rows);
        }
        let middle = rows.start + rows.len() / 2;
        let half = |rows| self.fold_rows(rows, task_rows, task, merge);
        let (upper, lower) = self.join(|| half(rows.start..middle), || half(middle..rows.end));
        let mut total = upper?;
        merge(&mut total, lower?)?;
        Ok(total)
    }

    /// Makes a matrix by calling `write` with stretches of its rows, and their cells. It must write
    /// every cell.
    pub fn build(
        self,
        shape: Shape,
        write: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Dense, ComputeError> {
        let mut cells = self.pool.take(shape.cells())?;
        let cols = shape.cols.max(1);
        let step = (TASK_CELLS / cols).max(8);
        let tasks = cells.chunks_mut(step * cols).enumerate().collect();
        self.map(tasks, |(index, out)| {
            write(index * step..index * step + out.len() / cols, out)
        })?;
        Ok(Dense::new(shape, cells))
    }
}
