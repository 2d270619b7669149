//! `distribute`: which of a loop's iterations are a team's.

use std::ffi::c_int;

use super::league::SHARE;
use super::membership::Team;
use crate::libomp::{Libomp, Location, StaticLoop};

/// libomp's schedules: for `for` with a chunk size, and for `distribute` with one and without. The last has
/// the bits that modify one.
const CHUNKED_FOR: c_int = 33;
const CHUNKED: c_int = 91;
const BLOCKED: c_int = 92;
const MODIFIERS: c_int = 3 << 29;

/// The type of a loop's counter.
pub(crate) trait Counter: Copy + Into<i128> {
    type Signed: Copy + Into<i128>;

    fn wrap(value: i128) -> Self;
    fn in_libomp(libomp: &Libomp) -> StaticLoop<Self, Self::Signed>;
}

macro_rules! counters {
    ($($type:ty, $signed:ty => $function:ident;)*) => {$(
        impl Counter for $type {
            type Signed = $signed;

            fn wrap(value: i128) -> Self {
                value as Self
            }

            fn in_libomp(libomp: &Libomp) -> StaticLoop<Self, $signed> {
                libomp.$function
            }
        }
    )*};
}

counters! {
    i32, i32 => static_loop_4;
    u32, i32 => static_loop_4u;
    i64, i64 => static_loop_8;
    u64, i64 => static_loop_8u;
}

/// A team's iterations, counted from zero: `length` from `first`, and as many again after each `stride`.
#[derive(Debug)]
struct Portion {
    first: i128,
    length: i128,
    stride: i128,
    has_last: bool,
}

impl Portion {
    fn of(team: Team, trips: i128, chunk: Option<i128>) -> Self {
        let (number, count) = (i128::from(team.number), i128::from(team.count));
        let Some(chunk) = chunk.map(|it| it.clamp(1, trips.max(1))) else {
            let start = |number: i128| trips / count * number + number.min(trips % count);
            let (first, length) = (start(number), start(number + 1) - start(number));
            return Self {
                first,
                length,
                stride: trips,
                has_last: length > 0 && first + length == trips,
            };
        };
        let chunks = (trips + chunk - 1) / chunk;
        Self {
            first: (number * chunk).min(trips),
            length: if number < chunks { chunk } else { 0 },
            // A larger one could overflow the counter.
            stride: chunk * count.min(chunks),
            has_last: chunks > 0 && (chunks - 1) % count == number,
        }
    }
}

/// `__kmpc_for_static_init_*`. It narrows the whole loop, from `lower` to `upper`, to this team's part.
///
/// A loop is the same with any number of threads, unless the image `COUNTS_THREADS`. So the team then makes do
/// with its share of the CPUs, where hundreds of threads would only be slow.
pub(crate) unsafe extern "C" fn static_loop<T: Counter, const COUNTS_THREADS: bool>(
    location: Location,
    thread: c_int,
    schedule: c_int,
    has_last: *mut c_int,
    lower: *mut T,
    upper: *mut T,
    stride: *mut T,
    step: T::Signed,
    chunk: T::Signed,
) {
    let (libomp, kind) = (Libomp::of_kernel(), schedule & !MODIFIERS);
    let team = match kind {
        CHUNKED | BLOCKED => Team::current(),
        // libomp gives a lone thread all iterations as one chunk. In `distribute parallel for`, clang takes
        // the chunk to be as short as it asked, and would run only the first.
        CHUNKED_FOR if chunk.into() == 1 && (libomp.num_threads)() == 1 => {
            Team::current().map(|_| Team { number: 0, count: 1 })
        }
        _ => None,
    };
    let Some(team) = team else {
        let theirs = T::in_libomp(libomp);
        // SAFETY: the compiler made the arguments for libomp.
        return unsafe {
            theirs(location, thread, schedule, has_last, lower, upper, stride, step, chunk)
        };
    };
    if !COUNTS_THREADS && kind != CHUNKED_FOR {
        libomp.set_thread_limit(SHARE.get());
    }
    // SAFETY: the compiler points to its own variables, of which only the flag is optional.
    unsafe {
        let (start, end, step): (i128, i128, i128) =
            ((*lower).into(), (*upper).into(), step.into());
        let trips = (end - start + step).checked_div(step).unwrap_or(0).max(0);
        let portion = Portion::of(team, trips, (kind != BLOCKED).then(|| chunk.into()));
        *lower = T::wrap(start + portion.first * step);
        *upper = T::wrap(start + (portion.first + portion.length - 1) * step);
        *stride = T::wrap(portion.stride * step);
        if let Some(has_last) = has_last.as_mut() {
            *has_last = portion.has_last.into();
        }
    }
}

#[test]
fn each_iteration_is_one_teams_and_so_is_the_last() {
    for (trips, count) in (0..20).flat_map(|trips| (1..8).map(move |count| (trips, count))) {
        for chunk in [None, Some(0), Some(1), Some(3), Some(i32::MAX.into())] {
            let mut all = Vec::new();
            for number in 0..count {
                let portion = Portion::of(Team { number, count }, trips, chunk);
                let starts = (portion.first..trips).step_by(portion.stride.max(1) as usize);
                let own: Vec<_> =
                    starts.flat_map(|it| it..trips.min(it + portion.length)).collect();
                assert_eq!(portion.has_last, own.contains(&(trips - 1)), "{portion:?}");
                all.extend(own);
            }
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..trips));
        }
    }
}
